"""Reads the latest records of the scores topic."""

import heapq
from collections.abc import Callable, Iterator
from contextlib import closing

import msgspec

from skewline.admin.labels import require_topic
from skewline.bus.port import Bus, require_partition_count
from skewline.bus.topic_reader import TopicReader
from skewline.messages.topics import Topics

SEARCH_OFFSET_COUNT = 100_000
"""Divided among the partitions. It bounds the time that a filter without a match takes."""


class ScoreSummary(msgspec.Struct):
    id: str
    flagged: bool
    decision: str | None = None


def read_latest_scores(
    bus: Bus, topics: Topics, count: int, is_match: Callable[[ScoreSummary], bool]
) -> list[str]:
    """Return the JSON of the last `count` matching scores, oldest first."""
    require_topic(bus, topics.scores)
    offset_count = SEARCH_OFFSET_COUNT // require_partition_count(bus, topics.scores)
    with closing(TopicReader(bus, topics.scores, tail_offset_count=offset_count)) as reader:
        latest_records = heapq.nlargest(count, _iter_matches(reader, is_match))
    return [value.decode(errors="replace") for _, _, value in reversed(latest_records)]


def _iter_matches(
    reader: TopicReader, is_match: Callable[[ScoreSummary], bool]
) -> Iterator[tuple[float, int, bytes]]:
    """Yield (timestamp, offset, value), and skip records that are not scores."""
    decoder = msgspec.json.Decoder(ScoreSummary)
    for batch in reader.read_to_end():
        for index, value in enumerate(batch.values):
            try:
                if value and is_match(decoder.decode(value)):
                    yield batch.timestamps[index], batch.offsets[index], value
            except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
                continue
