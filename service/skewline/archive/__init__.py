"""The archive of scored events, in which a label that has only an id finds its event."""
