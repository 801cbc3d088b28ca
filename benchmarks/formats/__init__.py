"""The throughput of Avro, Protobuf and JSON Schema events."""
