"""Compares the service with loops that only score, on a real broker. Linux only."""
