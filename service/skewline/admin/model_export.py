"""Reads a deployment's label aggregates for a model file."""

import time

from skewline.admin.backfill.service_state import ServiceState
from skewline.admin.labels import load_trainer_state
from skewline.bus.port import Bus
from skewline.events.redaction import EventRedactor
from skewline.messages.label_history import LabelHistory
from skewline.messages.topics import Topics
from skewline.step_output import StepOutput
from skewline.trainer.state.label_history import build_label_history


def load_label_history(bus: Bus, topics: Topics) -> LabelHistory | None:
    """It includes unread labels and erasures. It is None if no scorer has counted an entity."""
    if not all(map(bus.get_partition_count, (topics.labels, topics.snapshots, topics.changelog))):
        return None
    # The ids identify the scorers' hash key, so the command itself needs no key.
    if not (field_ids := ServiceState(bus, topics).live_field_ids):
        return None
    state = load_trainer_state(bus, topics, EventRedactor([]), time.time(), StepOutput())
    return build_label_history(state.cases, field_ids)
