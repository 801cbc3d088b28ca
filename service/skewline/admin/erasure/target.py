"""Resolves the field of --match against the settings and the deployment's stored records."""

from dataclasses import dataclass

from skewline.admin.backfill.service_state import ServiceState
from skewline.admin.erasure.matcher import find_field_name, hash_entity
from skewline.aggregates.hashing import EntityHasher
from skewline.bus.port import Bus
from skewline.drivers.snapshot_reader import read_snapshot_state
from skewline.errors import SkewlineError
from skewline.messages.aggregates import SnapshotManifest
from skewline.messages.topics import Topics
from skewline.names import FieldNames
from skewline.settings.commands import ForgetSettings
from skewline.step_output import StepOutput
from skewline.trainer.state.trainer_state import TrainerState


@dataclass(frozen=True)
class ErasureTarget:
    field_name: str
    is_id_field: bool
    is_redacted: bool
    entity_hashes: tuple[str, ...] = ()
    """The value's hash, and then its hash from before the service had a secret key."""
    is_aggregated: bool = False
    """True if scorers count the field under the same hash key."""


def read_manifest(bus: Bus, topics: Topics) -> SnapshotManifest | None:
    if not bus.get_partition_count(topics.snapshots):
        return None
    return read_snapshot_state(bus, topics.snapshots, StepOutput()).manifest


def resolve_target(
    bus: Bus, settings: ForgetSettings, state: TrainerState, field_name: str, value: str
) -> ErasureTarget:
    topics, secret_key = Topics(settings.name), settings.get_entity_hash_key()
    is_id_field = bool(settings.id and find_field_name(field_name, [settings.id]))
    redacted_names = [*settings.redact, *state.checkpoint.redacted_fields]
    is_redacted = (field_name,) in FieldNames(redacted_names, at_any_depth=True)
    manifest = read_manifest(bus, topics)
    events = [item.event for item in state.uniform_sample.list_events()]
    events += [case.event for case in state.cases.get_recent_labelled_cases() if case.event]
    entity_name = (
        find_field_name(field_name, manifest.field_ids if manifest else ())
        or find_field_name(field_name, {name for e in events for name, _ in e.entity_hashes})
        or find_field_name(field_name, settings.entity_names)
    )
    if entity_name is None:
        return ErasureTarget(field_name, is_id_field, is_redacted)
    field_id, is_aggregated = EntityHasher(entity_name, secret_key).field_id, False
    if bus.get_partition_count(topics.snapshots) and bus.get_partition_count(topics.changelog):
        service = ServiceState(bus, topics)
        service.validate_hash_key([entity_name], [field_id])
        is_aggregated = field_id in service.live_field_ids
        if service.live_field_ids and not is_aggregated and not manifest:
            raise SkewlineError(
                f"the service does not aggregate {entity_name} with this key, so no entity would "
                "match; pass the service's --entity and --entity-hash-key-file"
            )
    hashes = dict.fromkeys(hash_entity(entity_name, value, key) for key in (secret_key, None))
    return ErasureTarget(field_name, is_id_field, is_redacted, tuple(hashes), is_aggregated)
