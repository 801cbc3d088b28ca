"""Speed, memory and quality with `--entity`. The measurements on a broker need Linux."""

DOCUMENT_NAME = "aggregates.md"
CLIENTS = ("confluent", "kafka-python")
