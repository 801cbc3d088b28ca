"""Poll, step and commit loops that run the roles against Kafka."""
