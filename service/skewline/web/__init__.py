"""The service's HTTP endpoints."""
