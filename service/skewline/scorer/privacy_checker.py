"""Finds the settings under which a batch would publish private values."""

from collections.abc import Sequence

from skewline.scorer.aggregator import Aggregator
from skewline.scorer.id_validator import IdValidator
from skewline.scorer.intake import SelectedBatch
from skewline.settings.learning import LearningSettings


class PrivacyChecker:
    def __init__(self, settings: LearningSettings, aggregator: Aggregator | None) -> None:
        self._aggregator = aggregator
        self._id_validator = IdValidator("--id", settings.id)
        self._chargeback_id_validator = IdValidator(
            "--chargeback-id", getattr(settings, "chargeback_id", None)
        )

    @property
    def is_undecided(self) -> bool:
        """True while the latest ids may be card numbers."""
        return self._id_validator.is_undecided

    def reset(self) -> None:
        self._id_validator.reset()
        self._chargeback_id_validator.reset()

    def find_error(self, batch: SelectedBatch, ids: Sequence[str | None] | None) -> str | None:
        """Return a message if ids are card numbers, or an entity field needs a secret hash key."""
        self._id_validator.check_ids(ids)
        self._chargeback_id_validator.check_ids(list(batch.selection.chargeback_ids.values()))
        return (
            self._id_validator.error_message
            or self._chargeback_id_validator.error_message
            or (self._aggregator.find_key_error(batch.events.values) if self._aggregator else None)
        )
