"""Applies the current redaction rules to the entity hashes of a query or a label."""

from skewline.events.redaction import EventRedactor
from skewline.messages.public import Label, Query
from skewline.messages.stored_event import StoredEvent


def redact_entity_hashes[MessageT: (Query, Label)](
    message: MessageT, redactor: EventRedactor
) -> MessageT:
    """Remove the hashes of redacted fields that were made with the public key."""
    if not message.entity_hashes:
        return message
    event = StoredEvent.from_values(b"{}", None, message.entity_hashes)
    entity_hashes = dict(redactor.remove_reversible_hashes(event).entity_hashes)
    return message.model_copy(update={"entity_hashes": entity_hashes})
