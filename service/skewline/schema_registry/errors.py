"""The errors of this package. No message contains a credential or a value of an event."""


class RegistryUnavailableError(Exception):
    """The registry gave no usable response. The records may be valid, so the caller retries."""


class SchemaNotFoundError(Exception):
    """The registry itself reports that a schema or one of its references does not exist."""


class PayloadError(Exception):
    """The payload does not match its schema."""
