"""The skewline command."""
