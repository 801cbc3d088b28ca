"""Reads input files as chunks of JSON events with their labels."""
