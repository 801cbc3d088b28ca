"""The exception type for user-facing errors."""


class SkewlineError(Exception):
    """An error that the user can fix. Its message states the cause and the remedy."""
