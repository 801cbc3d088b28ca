"""The text form of a topic id (KIP-516), which each client represents differently."""

from base64 import urlsafe_b64encode


def format_topic_id(id_bytes: bytes) -> str | None:
    """Returns unpadded URL-safe base64, as Kafka's tools print it, or None for the zero id."""
    return urlsafe_b64encode(id_bytes).decode().rstrip("=") if any(id_bytes) else None


def is_other_topic(saved_id: str | None, current_id: str | None) -> bool:
    """False if either id is unknown."""
    return bool(saved_id and current_id and saved_id != current_id)
