"""Reads all partitions of a topic without joining a consumer group."""

import time
from collections.abc import Iterator, Mapping

from skewline.bus.port import Bus, BusError, Offsets, require_partition_count
from skewline.messages.records import ConsumerBatch


class TopicReader:
    def __init__(
        self,
        bus: Bus,
        topic: str,
        start_offsets: Mapping[int, int] | None = None,
        *,
        tail_offset_count: int | None = None,
        start_timestamp: float | None = None,
    ) -> None:
        """Partitions that are not in `start_offsets` start at their log start offset.

        `topic_id`, `log_start_offsets` and `end_offsets` have their values as of this call.
        """
        self._topic, self._timeout_seconds = topic, bus.timeouts.request_seconds
        partitions = range(require_partition_count(bus, topic))
        # Read before the watermarks, so that a recreation between the two leaves a stale id, which
        # the caller can detect, and never the new id with the old topic's offsets.
        self.topic_id = bus.get_topic_id(topic)
        self._consumer = bus.create_consumer(topic)
        try:
            self.log_start_offsets = self._consumer.get_log_start_offsets(partitions)
            self.end_offsets = self._consumer.get_end_offsets(partitions)
            if tail_offset_count:
                start_offsets = {
                    partition: offset - tail_offset_count
                    for partition, offset in self.end_offsets.items()
                }
            if start_timestamp:
                timestamp_offsets = self._consumer.get_offsets_for_time(partitions, start_timestamp)
                start_offsets = self.end_offsets | timestamp_offsets
            self._start_offsets = {
                partition: self.clamp_offset(partition, (start_offsets or {}).get(partition, 0))
                for partition in partitions
            }
            self._consumer.assign(self._start_offsets)
        except BaseException:
            self.close()
            raise

    def clamp_offset(self, partition: int, offset: int) -> int:
        """Clamps `offset` to the watermarks that `partition` had when the reader was created."""
        return min(
            max(offset, self.log_start_offsets.get(partition, 0)),
            self.end_offsets.get(partition, 0),
        )

    def poll(self, timeout_seconds: float = 0.0) -> ConsumerBatch:
        return self._consumer.poll(timeout_seconds)

    def refresh_end_offsets(self) -> None:
        self.end_offsets = self._consumer.get_end_offsets(list(self.end_offsets))

    def get_cached_end_offsets(self) -> Offsets:
        return self._consumer.get_cached_end_offsets()

    def get_positions(self) -> Offsets:
        """Returns the next offset to read for every partition, including unpolled ones."""
        return self._start_offsets | self._consumer.get_positions()

    def read_to_end(self) -> Iterator[ConsumerBatch]:
        """Yields at least the records that were committed before `end_offsets` was set."""
        positions, last_progress_time = self.get_positions(), time.monotonic()
        while any(positions[partition] < offset for partition, offset in self.end_offsets.items()):
            yield self.poll(0.05)
            new_positions = positions | self._consumer.get_positions()
            if new_positions != positions:
                positions, last_progress_time = new_positions, time.monotonic()
            elif time.monotonic() - last_progress_time > self._timeout_seconds:
                raise BusError(
                    f"could not read {self._topic}: no progress in {self._timeout_seconds:g} s"
                )

    def close(self) -> None:
        self._consumer.close()
