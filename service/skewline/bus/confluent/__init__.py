"""The adapter for confluent-kafka."""
