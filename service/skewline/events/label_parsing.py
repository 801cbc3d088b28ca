"""Parses a record of the labels topic."""

from pydantic import ValidationError

from skewline.events.masking import mask_text
from skewline.events.parsing import InvalidEventError, parse_event
from skewline.messages.public import Label, describe_validation_error

MAX_LABEL_BYTES = 2**20


def parse_label_record(value: bytes | None) -> Label:
    if value and len(value) > MAX_LABEL_BYTES:
        raise InvalidEventError(
            "bad_label",
            f"the label exceeds {MAX_LABEL_BYTES >> 20} MiB; remove fields from its `event`",
        )
    try:
        label = Label.model_validate(parse_event(value))
    except ValidationError as error:
        raise InvalidEventError("bad_label", describe_validation_error(error)) from None
    except InvalidEventError as error:
        raise InvalidEventError("bad_label", str(error)) from None
    if label.source and (source := mask_text(label.source)) != label.source:
        return label.model_copy(update={"source": source})
    return label
