"""The library's interface to a model file."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from skewline.errors import SkewlineError
from skewline.messages.label_history import LabelHistory
from skewline.messages.score_decoding import decode_score
from skewline.model.model_card import format_model_card
from skewline.model.serving_model import Model
from skewline.offline.label_lookup import LabelLookup
from skewline.offline.model_columns import select_columns
from skewline.offline.model_files import read_model_file
from skewline.offline.row_scorer import RowScorer
from skewline.offline.row_sources import open_rows
from skewline.settings.learning import LearningSettings


def load_model(
    path: str | PathLike[str],
    *,
    time: str | None = None,
    time_format: str | None = None,
    tier: Sequence[str] | Mapping[str, str] | None = None,
    where: Sequence[str] | None = None,
    entity_hash_key_file: str | PathLike[str] | None = None,
) -> ExportedModel:
    """Load a file of `skewline models export` or `skewline replay --save-model`.

    The keywords replace the file's settings of the same names. Scoring needs
    `entity_hash_key_file` if the model was fitted with one. It raises ValueError if the file is
    damaged or no model. Nothing in the file is executed.
    """
    try:
        model, settings, label_history = read_model_file(Path(path))
    except SkewlineError as error:
        raise ValueError(str(error)) from None
    options = {"time": time, "time_format": time_format, "tier": tier, "where": where}
    values = settings.model_dump(exclude_unset=True)
    values |= {name: value for name, value in options.items() if value is not None}
    key_path = Path(entity_hash_key_file) if entity_hash_key_file else None
    return ExportedModel(model, LearningSettings(**values), label_history, key_path)


class ExportedModel:
    """`events` is a pandas or polars frame, a list of dicts, one dict, or the path of a file.

    A row's aggregates cover the earlier rows of the same call. Each thread needs its own instance.
    """

    def __init__(
        self,
        model: Model,
        settings: LearningSettings,
        label_history: LabelHistory | None = None,
        key_path: Path | None = None,
    ) -> None:
        self._model, self._settings = model, settings
        self._label_history, self._key_path = label_history, key_path

    @cached_property
    def _label_lookup(self) -> LabelLookup | None:
        """It is created on first use, so that `card` needs no key."""
        history = self._label_history
        return LabelLookup(history, self._settings.entity, self._key_path) if history else None

    @property
    def card(self) -> str:
        """The text of `skewline models show`."""
        return format_model_card(self._model.record, "from a file", self._settings.tiers)

    def score(self, events: Any) -> NDArray[np.float64] | float:
        """Return each row's score, which is NaN if `where` excludes it. One dict gives a float."""
        scores = np.array([decode_score(m).score for m in self._score_events(events)], float)
        return float(scores[0]) if isinstance(events, Mapping) else scores

    def decide(self, events: Any) -> list[dict[str, Any]] | dict[str, Any]:
        """Return each row's score message, with its decision and reasons. One dict gives one."""
        messages = list(map(msgspec.json.decode, self._score_events(events)))
        return messages[0] if isinstance(events, Mapping) else messages

    def _score_events(self, events: Any) -> list[bytes]:
        try:
            columns = select_columns(self._model, self._settings)
            if not (rows := open_rows(events, columns, self._model.record.layout)):
                return []
            columns, chunks = rows
            scorer = RowScorer(self._model, self._settings, columns, self._label_lookup)
            messages = list(chain.from_iterable(scorer.iter_messages(chunks)))
        except SkewlineError as error:
            raise ValueError(str(error)) from None
        if scorer.first_error:
            raise ValueError(scorer.first_error)
        for text in scorer.iter_warnings():
            warnings.warn(text, stacklevel=3)
        return messages
