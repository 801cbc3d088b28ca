"""The interface to Kafka (`port`), its adapters, and the clients built on it."""
