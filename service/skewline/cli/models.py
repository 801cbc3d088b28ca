"""skewline models"""

import time
from pathlib import Path

import click

from skewline.cli.options import INPUT_FILE, add_settings_options, open_bus
from skewline.messages.topics import Topics
from skewline.settings.connection import ConnectionSettings
from skewline.settings.models import ModelCardSettings, ModelExportSettings

_version_argument = click.argument("version", type=click.IntRange(min=0))


@click.group("models")
def models_group() -> None:
    """List, describe, roll back, export or import models."""


@models_group.command("list")
@add_settings_options(ConnectionSettings)
def list_models(settings: ConnectionSettings) -> None:
    """List the retained models and show which one is serving."""
    from skewline.admin.models import get_status, load_model_registry
    from skewline.events.escapes import escape_unprintable
    from skewline.model.model_card import format_time
    from skewline.step_output import StepOutput

    output = StepOutput()
    with open_bus(settings) as bus:
        model_registry = load_model_registry(bus, Topics(settings.name), output)
    records = {
        record.version: record
        for version in model_registry.list_versions()
        if (record := model_registry.get_record(version, output))
    }
    serving_record = model_registry.serving_model.record if model_registry.serving_model else None
    records |= {serving_record.version: serving_record} if serving_record else {}
    click.echo(
        "version  fitted (UTC)         model         stage      labels  frauds  status    gate"
    )
    for version, record in sorted(records.items()):
        model_name = f"{record.settings.get('model')}+{record.settings.get('balance')}"
        label_count = record.fraud_count + record.genuine_count
        gate = record.verdict
        if record.imported:
            gate = f"imported from a file of model {record.imported.source_version}"
        line = (
            f"{version:>7}  {format_time(record.created_at)}  {model_name:<12}  {record.stage:<9}  "
            f"{label_count:>6}  {record.fraud_count:>6}  {get_status(model_registry, record):<8}  "
            f"{gate}"
        )
        click.echo(escape_unprintable(line))
    for log_message in output.log_messages:
        click.echo(log_message.text, err=True)


@models_group.command("show")
@_version_argument
@add_settings_options(ModelCardSettings, omitted_names=["queue_tier"])
def show_model(settings: ModelCardSettings, version: int) -> None:
    """Print the model card of VERSION: fields, labels, quality, threshold and settings."""
    from skewline.admin.models import find_record, get_status, load_model_registry
    from skewline.model.model_card import format_model_card
    from skewline.step_output import StepOutput

    with open_bus(settings) as bus:
        model_registry = load_model_registry(bus, Topics(settings.name), StepOutput())
    record = find_record(model_registry, version)
    click.echo(format_model_card(record, get_status(model_registry, record), settings.tiers))


@models_group.command("pin")
@_version_argument
@add_settings_options(ConnectionSettings)
def pin_model(settings: ConnectionSettings, version: int) -> None:
    """Serve VERSION until it is unpinned. Training continues."""
    from skewline.admin.models import set_pin

    with open_bus(settings) as bus:
        set_pin(bus, Topics(settings.name), version)
    click.echo(f"Model {version} is pinned.")


@models_group.command("unpin")
@add_settings_options(ConnectionSettings)
def unpin_model(settings: ConnectionSettings) -> None:
    """Serve the newest promoted model again."""
    from skewline.admin.models import set_pin

    with open_bus(settings) as bus:
        set_pin(bus, Topics(settings.name), None)
    click.echo("No model is pinned.")


@models_group.command("export")
@_version_argument
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--no-label-aggregates",
    "omits_label_aggregates",
    is_flag=True,
    help="Write no entity hash. Offline, no entity then has a labelled fraud.",
)
@add_settings_options(ModelExportSettings, omitted_names=["queue_tier"])
def export_model_file(
    settings: ModelExportSettings, version: int, file: Path, omits_label_aggregates: bool
) -> None:
    """Write VERSION to FILE, for `skewline score`, `load_model` and `models import`.

    Give it the service's --tier and --where, or its --config, so that the file records them.
    """
    from skewline.admin.model_export import load_label_history
    from skewline.admin.models import find_record, load_model_registry
    from skewline.datasets.atomic_file import open_atomically
    from skewline.model.model_card import compute_fingerprint
    from skewline.model.model_export import export_model, uses_label_aggregates
    from skewline.step_output import StepOutput

    topics, label_history = Topics(settings.name), None
    with open_bus(settings) as bus:
        record = find_record(load_model_registry(bus, topics, StepOutput()), version)
        if uses_label_aggregates(record) and not omits_label_aggregates:
            label_history = load_label_history(bus, topics)
    text = export_model(record, settings.tiers, settings.where, label_history)
    with open_atomically(file) as output_file:
        output_file.write(text)
    # FILE may be the standard output.
    click.echo(
        f"Exported model {version} ({record.stage}), fingerprint {compute_fingerprint(record)}.",
        err=True,
    )


@models_group.command("import")
@click.argument("file", type=INPUT_FILE)
@click.option("--force", is_flag=True, help="Serve it even if this deployment lacks its inputs.")
@add_settings_options(ConnectionSettings)
def import_model_file(settings: ConnectionSettings, file: Path, force: bool) -> None:
    """Serve the model in FILE until it is unpinned. Training continues."""
    from skewline.admin.model_import import import_model
    from skewline.model.model_card import compute_fingerprint
    from skewline.offline.model_files import read_model_file

    model = read_model_file(file).model
    with open_bus(settings) as bus:
        record = import_model(bus, settings.name, model.record, time.time(), force=force)
    click.echo(
        f"Model {record.version} ({record.stage}) is pinned in {settings.name}, fingerprint "
        f"{compute_fingerprint(record)}. It serves until `skewline models unpin`."
    )
