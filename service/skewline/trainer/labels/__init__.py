"""Joins labels to their events."""
