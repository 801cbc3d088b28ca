"""The backfill ledger: the records `backfill/…` of the snapshots topic."""

from skewline.messages.aggregates import BinaryRecord, _Count, unpack_values

LEDGER_KEY_PREFIX = b"backfill/block/"
BARRIER_KEY = b"backfill/barrier"
"""A backfill that has read its own barrier has read every earlier ledger record."""
AMOUNT_COLUMN = "amount"


class LedgerRecord(BinaryRecord, frozen=True):
    """The events of one backfilled block. The key ends with the block's id."""

    changelog_topic_id: str | None
    min_changelog_offset: _Count
    """A lower bound, since a transaction cannot contain the offsets of its own records."""
    counted_field_ids: tuple[str, ...]
    times: bytes
    """Rounded down to seconds."""
    fingerprints: dict[str, bytes]
    """A keyed 64-bit fingerprint of each event's value, by column. 0 means no value."""
    is_amount_only: bool = False
    """True if the block added only amounts, to events that an earlier block had counted."""
    erased_field_ids: tuple[str, ...] = ()
    """The fields whose entity was erased. Their fingerprints and the amounts' are deleted."""

    @property
    def has_amounts(self) -> bool:
        """Also true after an erasure, so that no backfill adds the erased entity's amounts."""
        return AMOUNT_COLUMN in self.fingerprints or bool(self.erased_field_ids)

    def __post_init__(self) -> None:
        if not len(unpack_values(self.times)) or any(
            len(column) != len(self.times) for column in self.fingerprints.values()
        ):
            raise ValueError("the arrays are empty or differ in length")
        if not {*self.fingerprints, *self.erased_field_ids} >= set(self.counted_field_ids):
            raise ValueError("a counted field has no fingerprints")
