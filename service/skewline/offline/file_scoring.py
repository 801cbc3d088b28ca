"""Scores an input file with a model file, and writes the --scores file."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from skewline.datasets.columns import reject_card_number_ids
from skewline.datasets.file_content import translate_read_errors
from skewline.datasets.score_file import open_score_writer
from skewline.datasets.table import Table
from skewline.datasets.table_reader import format_list
from skewline.errors import SkewlineError
from skewline.messages.score_decoding import decode_score
from skewline.offline.label_lookup import LabelLookup
from skewline.offline.model_columns import select_columns
from skewline.offline.model_files import read_model_file
from skewline.offline.row_scorer import RowScorer
from skewline.settings.models import ScoreSettings


def score_file(path: Path, options: ScoreSettings) -> list[str]:
    """Return the lines of a summary. After an error, the --scores file is unchanged."""
    if options.scores.resolve() in (path.resolve(), options.model_file.resolve()):
        raise SkewlineError("--scores must differ from the input file and from --model-file")
    model, settings, label_history = read_model_file(options.model_file)
    overrides = {name: getattr(options, name) for name in ("id", "time", "time_format", "where")}
    overrides["tier"] = options.tiers
    settings = settings.model_copy(update={k: v for k, v in overrides.items() if v})
    columns = select_columns(model, settings, options.label, requires_id=bool(options.id))
    columns = columns.add_label_values(options)
    key_path = options.entity_hash_key_file
    label_lookup = LabelLookup(label_history, settings.entity, key_path) if label_history else None
    row_count, decision_counts = 0, Counter[str | None]()
    with open_score_writer(options.scores) as write_scores:
        chunks = (table := Table(path, columns, settings=options)).open_chunks()
        scorer = RowScorer(model, settings, table.columns, label_lookup)
        for encoded_messages in scorer.iter_messages(chunks):
            messages = list(map(decode_score, encoded_messages))
            if table.columns.id:
                reject_card_number_ids([message.id for message in messages], table.columns.id)
            write_scores(range(row_count, row_count := row_count + len(messages)), messages)
            decision_counts.update(message.decision for message in messages if message.flagged)
        with translate_read_errors(path):
            _require_usable_rows(scorer, options.allow_missing_fields)
    decision_text = "".join(f", {n:,} {name}" for name, n in decision_counts.items() if name)
    return [
        f"Scored {scorer.inputs.row_count:,} rows with model {model.record.version}: "
        f"{decision_counts.total():,} flagged{decision_text}.",
        *_iter_row_warnings(scorer, row_count),
        *scorer.iter_warnings(),
        *table.list_warnings(),
    ]


def _require_usable_rows(scorer: RowScorer, allows_missing_fields: bool) -> None:
    if not scorer.inputs.row_count:
        raise SkewlineError(
            "no row was scored: each is invalid, no insert, or excluded by --where, which "
            "defaults to the conditions in the model file"
        )
    if (names := scorer.inputs.list_missing_fields()) and not allows_missing_fields:
        raise SkewlineError(
            f"no row has a usable value of {format_list(names)}, which the model reads; add or "
            "rename the columns, or pass --allow-missing-fields to score them as missing"
        )


def _iter_row_warnings(scorer: RowScorer, row_count: int) -> Iterator[str]:
    if skipped_count := row_count - scorer.inputs.row_count - scorer.invalid_count:
        yield f"{skipped_count:,} rows have an empty score: no insert, or excluded by --where."
    if scorer.first_error:
        yield f"{scorer.invalid_count:,} invalid rows have an empty score; {scorer.first_error}."
