"""Parses the time of an event. Files and live events share it."""
