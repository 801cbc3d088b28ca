"""The entry point. A command's module is imported on demand, so that --help is fast."""

import os
import sys
from importlib import import_module

import click

from skewline.errors import SkewlineError

# Maps each command to its attribute in the module `skewline.cli.<command>` and its short help.
COMMANDS = {
    "demo": ("start_demo", "Run on a simulated card stream. No broker is needed."),
    "replay": ("run_replay", "Evaluate the service on a file of labelled events."),
    "score": ("score_rows", "Score a file with an exported model. No broker is needed."),
    "simulate": ("simulate_payments", "Write simulated card payments for replay and feed."),
    "run": ("run_service", "Run the service on Kafka."),
    "check": ("check_deployment", "Test whether the service can run, and say what to fix."),
    "feed": ("feed_file", "Publish a file's rows as events, and answer the queries from it."),
    "models": ("models_group", "List, describe, roll back, export or import models."),
    "labels": ("labels_group", "Export, import or erase labels."),
    "tail": ("print_latest_scores", "Print the latest scores, with their decisions and reasons."),
    "explain": ("explain_event", "Show how an event was scored, and its label."),
    "aggregates": ("aggregates_group", "Fill the entity aggregates from past events."),
    "reproduce": ("reproduce_group", "Rerun the experiments of the two papers."),
}


class _LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        attribute_name, _ = COMMANDS[name]
        return getattr(import_module(f"skewline.cli.{name}"), attribute_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, help_text) for name, (_, help_text) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.NoSuchCommand as error:
            if error.ctx is ctx:
                # click suggests only commands that are already loaded.
                raise click.NoSuchCommand(
                    error.command_name, possibilities=COMMANDS, ctx=ctx
                ) from None
            raise
        except SkewlineError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            path_prefix = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{path_prefix}{error.strerror or error}") from None


@click.group(
    "skewline",
    cls=_LazyCommandGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="skewline")
def root_group() -> None:
    """Score every event, and request labels for the most informative ones."""


def main() -> None:
    # The matrices are small, and BLAS would start one thread per core of the node regardless of
    # the container's CPU limit. These variables take effect only before numpy is imported.
    for library in ("OPENBLAS", "OMP", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    root_group(sys.argv[1:], prog_name="skewline")
