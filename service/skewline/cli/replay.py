"""skewline replay"""

from pathlib import Path

import click

from skewline.cli.options import INPUT_TABLE, add_settings_options
from skewline.settings.commands import ReplaySettings


@click.command("replay")
@click.argument("file", type=INPUT_TABLE)
@add_settings_options(ReplaySettings)
def run_replay(settings: ReplaySettings, file: Path) -> None:
    """Run the scorer and trainer on FILE, without a broker, and report detection quality.

    FILE is CSV, JSON, a workbook, or Parquet (a file or a directory). The trainer receives only
    the labels that it queries, each after --label-delay.

    \b
    Example:
      skewline replay cards.csv.gz --label Class --ignore Time --budget 0.2% --report report.html
    """
    from skewline.cli.progress import open_progress_bar
    from skewline.replay.file_replay import replay_file
    from skewline.replay.summary import format_summary
    from skewline.runtime.process_tuning import tune_process

    tune_process()
    with open_progress_bar() as update_progress:
        result = replay_file(file, settings, update_progress)
    click.echo(format_summary(result, settings))
