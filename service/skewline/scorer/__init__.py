"""The scorer role: maps events to scores, dead letters and candidates. Performs no I/O."""
