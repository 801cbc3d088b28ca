"""Feature extraction: converts JSON events to a matrix."""
