"""JSON parsing, redaction and dead-lettering of event records."""
