import json

import pytest

from skewline.messages.schemas import CONTRACTS
from skewline.messages.state import Case, SampledEvent
from skewline.messages.stored import NewerFormatError, StoredRecord
from skewline.messages.stored_event import StoredEvent


def test_every_stored_record_type_declares_its_own_format():
    record_types = [kind for kind in CONTRACTS.values() if issubclass(kind, StoredRecord)]
    assert len(record_types) == 8
    for record_type in record_types:
        assert record_type.__annotations__["format"] is int
        assert record_type.get_current_format() >= 1


def test_raising_the_format_of_one_type_does_not_affect_the_others():
    class NextCase(Case):
        format: int = Case.get_current_format() + 1

    encoded_case = NextCase(id="a", updated_at=0).encode()
    assert json.loads(encoded_case)["format"] == 3
    assert NextCase.decode(encoded_case).id == "a"
    with pytest.raises(NewerFormatError, match="format=3 exceeds 2"):
        Case.decode(encoded_case)
    sampled_event = SampledEvent(sequence_number=0, id="a", event=StoredEvent(b"{}"))
    assert json.loads(sampled_event.encode())["format"] == 1
