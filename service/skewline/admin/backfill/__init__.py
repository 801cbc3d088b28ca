"""Fills the entity aggregates from a file of past events."""
