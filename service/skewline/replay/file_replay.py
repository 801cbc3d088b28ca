"""Replays an input file and writes the output files that the settings name."""

import csv
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from skewline.aggregates.hashing import EntityHasher
from skewline.datasets.atomic_file import open_atomically
from skewline.datasets.csv_escaping import escape_formula
from skewline.datasets.file_content import is_pipe
from skewline.datasets.score_file import open_score_writer
from skewline.errors import SkewlineError
from skewline.model.model_export import export_model, uses_label_aggregates
from skewline.replay.comparisons import run_comparisons
from skewline.replay.replay import ReplayCallbacks
from skewline.replay.result import ReplayResult
from skewline.replay.table_replay import ProgressCallback, replay_table
from skewline.settings.commands import ReplaySettings
from skewline.trainer.state.label_history import build_label_history


def replay_file(
    path: Path,
    settings: ReplaySettings,
    show_progress: ProgressCallback,
    *,
    compares_chargebacks: bool = True,
) -> ReplayResult:
    _require_distinct_paths(path, settings)
    with ExitStack() as exit_stack:
        # Opened first, so that a wrong path fails before the replays.
        report_file = settings.report and exit_stack.enter_context(open_atomically(settings.report))
        result = _replay_with_outputs(path, settings, show_progress)
        # Another process cannot open this one's /dev/stdin.
        if is_pipe(resolved_path := path.resolve()):
            if settings.report or settings.seeds or settings.chargebacks:
                result.file_warnings.append(
                    "A pipe can be read only once, so there is no comparison with other replays; "
                    "save the input as a file."
                )
        elif result.rankings:
            result.comparisons = run_comparisons(
                resolved_path, settings, show_progress, compares_chargebacks=compares_chargebacks
            )
        if report_file:
            from skewline.replay.report.page import render_report

            report_file.write(render_report(result, settings, path.name))
    return result


def _require_distinct_paths(input_path: Path, settings: ReplaySettings) -> None:
    paths = [input_path, settings.scores, settings.queries, settings.report, settings.save_model]
    resolved_paths = [path.resolve() for path in paths if path]
    if len(set(resolved_paths)) < len(resolved_paths):
        raise SkewlineError(
            "--scores, --queries, --report and --save-model must be distinct paths that differ "
            f"from the input file {input_path}"
        )


def _replay_with_outputs(
    path: Path, settings: ReplaySettings, show_progress: ProgressCallback
) -> ReplayResult:
    with ExitStack() as exit_stack:
        callbacks, model_path = ReplayCallbacks(), settings.save_model
        model_file = model_path and exit_stack.enter_context(open_atomically(model_path))
        if settings.scores:
            write_scores = exit_stack.enter_context(open_score_writer(settings.scores))
            callbacks = replace(callbacks, on_scores=write_scores)
        if settings.queries:
            queries_file = exit_stack.enter_context(open_atomically(settings.queries))
            write_row = csv.writer(queries_file, lineterminator="\n").writerow
            write_row(["row", "id", "reason"])
            callbacks = replace(
                callbacks,
                on_query=lambda query: write_row(
                    [query.offset, escape_formula(query.id), query.reason]
                ),
            )
        result = replay_table(path, settings, show_progress, callbacks)
        if model_file:
            model_file.write(_export_final_model(result, settings))
    return result


def _export_final_model(result: ReplayResult, settings: ReplaySettings) -> str:
    if result.model is None:
        raise SkewlineError("--save-model has no model to write, since no row was scored")
    record, label_history = result.model.record, None
    if settings.saves_label_aggregates and uses_label_aggregates(record):
        secret_key = settings.get_entity_hash_key()
        field_ids = [EntityHasher(name, secret_key).field_id for name in settings.entity]
        label_history = build_label_history(result.labelled_cases, field_ids)
    return export_model(record, settings.tiers, settings.where, label_history)
