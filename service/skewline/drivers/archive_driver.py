"""Indexes the archive as it grows, and answers the trainer's lookups."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from itertools import islice

from skewline.archive.block_reader import get_id_hashes
from skewline.archive.id_hashes import shorten_hashes
from skewline.archive.index import RunBuilder
from skewline.bus.port import Bus
from skewline.bus.topic_reader import TopicReader
from skewline.drivers.archive_search import IdSet, LookupResult, decode_records, search_archive
from skewline.drivers.state_recovery import is_recreated
from skewline.messages.archive import ArchiveBlock, IndexRun
from skewline.messages.records import ConsumerBatch, ProducerBatch
from skewline.messages.topics import Topics
from skewline.step_output import StepOutput

_MAX_SEARCH_ID_COUNT = 100_000
_INDEX_TAIL_OFFSET_COUNT = 8


class ArchiveDriver:
    """The index needs no transaction: a run that is written twice only repeats its offsets."""

    def __init__(
        self,
        bus: Bus,
        topics: Topics,
        exit_stack: ExitStack,
        on_progress: Callable[[], None] = lambda: None,
    ) -> None:
        self._bus, self._topics, self._on_progress = bus, topics, on_progress
        self._writer = exit_stack.enter_context(closing(bus.create_writer()))
        last_run = self._read_last_run()
        start_offset = last_run.next_offset if last_run else 0
        reader = exit_stack.enter_context(
            closing(TopicReader(bus, topics.archive, {0: start_offset}))
        )
        if last_run and is_recreated(reader, last_run.archive_topic_id, start_offset):
            reader = exit_stack.enter_context(closing(TopicReader(bus, topics.archive)))
        self._reader, self._run_builder = reader, RunBuilder()
        self._unsearched_ids: dict[str, None] = {}
        self._awaited_ids = IdSet([])
        """They were not found, but their events may still be scored."""

    def _read_last_run(self) -> IndexRun | None:
        tail_offset_count, topic = _INDEX_TAIL_OFFSET_COUNT, self._topics.archive_index
        while True:
            with closing(
                TopicReader(self._bus, topic, tail_offset_count=tail_offset_count)
            ) as reader:
                last_run = None
                for batch in reader.read_to_end():
                    for _, run in decode_records(batch, IndexRun, StepOutput()):
                        last_run = run
            if last_run or reader.end_offsets[0] - tail_offset_count <= reader.log_start_offsets[0]:
                return last_run
            tail_offset_count *= 4

    @property
    def has_unsearched_ids(self) -> bool:
        return bool(self._unsearched_ids)

    def update_requests(self, is_needed_by_id: Mapping[str, bool]) -> None:
        for event_id, is_needed in is_needed_by_id.items():
            self._awaited_ids.ids.discard(event_id)
            self._unsearched_ids.pop(event_id, None)
            if is_needed:
                self._unsearched_ids[event_id] = None

    def index_available_blocks(self, output: StepOutput) -> Iterator[LookupResult]:
        """Index the blocks that have been committed by now, and yield the awaited events."""
        self._reader.refresh_end_offsets()
        for batch in self._reader.read_to_end():
            yield from self._index_batch(batch, output)

    def search_ids(self, output: StepOutput) -> Iterator[LookupResult]:
        """Yield a result for each id that has not been searched for. None means not found."""
        yield from self.index_available_blocks(output)
        ids = list(islice(self._unsearched_ids, _MAX_SEARCH_ID_COUNT))
        self.update_requests(dict.fromkeys(ids, False))
        id_set, run = IdSet(ids), self._run_builder.build_run(self._reader.topic_id)
        yield from search_archive(self._bus, self._topics, id_set, run, output, self._on_progress)
        if id_set.ids:
            self._awaited_ids = IdSet([*self._awaited_ids.ids, *id_set.ids])
        yield from ((event_id, None) for event_id in ids if event_id in id_set.ids)

    def _index_batch(self, batch: ConsumerBatch, output: StepOutput) -> list[LookupResult]:
        self._on_progress()
        results = []
        for offset, block in decode_records(batch, ArchiveBlock, output):
            results += self._awaited_ids.take_events(block)
            self._run_builder.add_block(offset, shorten_hashes(get_id_hashes(block)))
            if self._run_builder.is_full:
                value = self._run_builder.build_run(self._reader.topic_id).encode()
                self._writer.write(
                    ProducerBatch.from_record(self._topics.archive_index, None, value)
                )
                self._run_builder = RunBuilder()
        return results
