"""Files and documentation tables generated from the code. `make generated` rewrites them."""

import json
import re
from pathlib import Path

from deploy.grafana import dashboard
from skewline.messages.schemas import build_message_schemas
from skewline.metrics import METRIC_DEFINITIONS
from skewline.settings.base import get_public_name
from skewline.settings.commands import SETTINGS_CLASSES, RunSettings
from skewline.web.review.api import create_review_app

ROOT = Path(__file__).parents[1]


def _format_json(document):
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def _replace_generated_table(page_path, header, rows):
    table = "\n".join(
        f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows]
    )
    marker_pattern = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- /generated -->)", re.S)
    return marker_pattern.sub(lambda _: table + "\n", (ROOT / page_path).read_text())


def _render_settings_page():
    rows = {}
    for settings_class in SETTINGS_CLASSES:
        for name, field in settings_class.model_fields.items():
            default = (
                "required" if field.is_required() else f"`{field.default}`" if field.default else ""
            )
            row = rows.setdefault(
                name,
                [f"`{get_public_name(name)}`", [], default, field.description.replace("*", r"\*")],
            )
            row[1].append(settings_class.__name__.removesuffix("Settings").lower())
    rows = [
        [name, ", ".join(commands), *other_cells] for name, commands, *other_cells in rows.values()
    ]
    return _replace_generated_table(
        "docs/configuration.md", ["setting", "commands", "default", "meaning"], rows
    )


def _render_metrics_page():
    rows = [
        [
            f"`{metric.name}`",
            metric.kind,
            metric.role,
            metric.label_name and f"`{metric.label_name}`",
            metric.description,
        ]
        for metric in METRIC_DEFINITIONS
    ]
    return _replace_generated_table(
        "docs/metrics.md", ["metric", "type", "role", "label", "meaning"], rows
    )


def _build_settings_schema():
    schema = RunSettings.model_json_schema()
    properties = {name.rstrip("_"): value for name, value in schema["properties"].items()}
    return schema | {"properties": properties}


def build_generated_files():
    schemas = build_message_schemas() | {"settings": _build_settings_schema()}
    files = {f"schemas/{name}.json": _format_json(schema) for name, schema in schemas.items()}
    settings = RunSettings(brokers="localhost:9092", events="events")
    dashboard_json = _format_json(dashboard.build_dashboard())
    return files | {
        "schemas/openapi.json": _format_json(create_review_app(None, settings).openapi()),
        "docs/configuration.md": _render_settings_page(),
        "docs/metrics.md": _render_metrics_page(),
        "deploy/grafana/dashboard.json": dashboard_json,
        # A Helm chart can read only files inside its directory.
        "deploy/helm/skewline/files/dashboard.json": dashboard_json,
        "deploy/helm/skewline/files/alerts.yaml": (
            ROOT / "deploy/prometheus/alerts.yaml"
        ).read_text(),
    }


if __name__ == "__main__":
    for path, text in build_generated_files().items():
        (ROOT / path).write_text(text)
