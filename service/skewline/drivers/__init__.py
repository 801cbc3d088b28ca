"""Connects the scorer and the trainer to their topics, for the service and for a replay alike."""
