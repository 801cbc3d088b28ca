"""The schema registry client, and the conversion of Avro and Protobuf to JSON."""
