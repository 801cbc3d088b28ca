"""Checks a whole file before `feed` publishes any of it."""

from collections.abc import Callable
from contextlib import suppress

from skewline.bus.port import Bus, BusError
from skewline.datasets.columns import RowChunk, reject_card_number_ids
from skewline.datasets.file_content import describe_remedy, translate_read_errors
from skewline.datasets.table import Table
from skewline.errors import SkewlineError
from skewline.events.parsing import InvalidEventError, parse_event
from skewline.messages.topics import KAFKA_DEFAULT_RECORD_BYTES, Topics


def get_max_event_bytes(bus: Bus, topic: str) -> int:
    record_bytes = KAFKA_DEFAULT_RECORD_BYTES
    # Reading the configuration needs an ACL that publishing does not.
    with suppress(SkewlineError, BusError, KeyError):
        if bus.get_partition_count(topic):
            record_bytes = int(bus.get_topic_config(topic)["max.message.bytes"])
    return Topics("", {topic: record_bytes}).get_max_payload_bytes(topic)


def validate_table(table: Table, max_event_bytes: int, on_progress: Callable[[], None]) -> int:
    """Return the number of rows, or raise SkewlineError for the first invalid one."""
    row_count = 0
    for chunk in table:
        with translate_read_errors(table.path):
            if chunk.ids and table.columns.id:
                reject_card_number_ids(chunk.ids, table.columns.id)
            _validate_events(chunk, max_event_bytes)
        row_count += len(chunk)
        on_progress()
    if not row_count:
        raise SkewlineError(f"{table.path} has no rows after its header")
    return row_count


def _validate_events(chunk: RowChunk, max_event_bytes: int) -> None:
    for index, event in enumerate(chunk.events):
        try:
            if len(event) > max_event_bytes:
                raise InvalidEventError(
                    "too_large",
                    f"it has {len(event):,} bytes, and the topic accepts {max_event_bytes:,}",
                )
            parse_event(event)
        except InvalidEventError as error:
            raise SkewlineError(
                f"{chunk.describe_position(index)} cannot be published: {error}; "
                f"{describe_remedy(error)}. Nothing was sent"
            ) from None
