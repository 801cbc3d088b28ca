"""Builds the dashboard's panels and their queries."""

import re

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model

DATA_SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
DEPLOYMENT_SELECTOR = 'namespace=~"$namespace", name="$name"'


def add_deployment_selector(expression: str) -> str:
    """Restrict every metric to the selected deployment, and expand `[]` to the rate interval."""
    scoped_expression = re.sub(
        r"(skewline_\w+)(?:\{(.*?)\})?",
        lambda match: f"{match[1]}{{{', '.join(filter(None, [DEPLOYMENT_SELECTOR, match[2]]))}}}",
        expression,
    )
    return scoped_expression.replace("[]", "[$__rate_interval]")


def build_query(expression: str, legend: str, index: int = 0) -> prometheus.Dataquery:
    return (
        prometheus.Dataquery()
        .datasource(DATA_SOURCE)
        .expr(add_deployment_selector(expression))
        .legend_format(legend)
        .ref_id("ABCD"[index])
    )


def build_stat_panel(
    title,
    description,
    expression,
    unit="short",
    thresholds=(("green", None),),
    value_labels=None,
    legend=None,
):
    steps = [model.Threshold(value=value, color=colour) for colour, value in thresholds]
    panel = (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(DATA_SOURCE)
        .with_target(build_query(expression, legend or title).instant())
        .unit(unit)
        .span(3)
        .height(4)
        .no_value("–")
        .graph_mode(options.BigValueGraphMode.NONE)
        .text_mode(options.BigValueTextMode.NAME if legend else options.BigValueTextMode.VALUE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    )
    value_mappings = {
        str(value): model.ValueMappingResult(text=text)
        for value, text in enumerate(value_labels or ())
    }
    return panel.mappings([model.ValueMap(options=value_mappings)]) if value_labels else panel


def build_time_series_panel(title, description, unit, series):
    return (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(DATA_SOURCE)
        .targets(
            [
                build_query(expression, legend, index)
                for index, (legend, expression) in enumerate(series.items())
            ]
        )
        .unit(unit)
        .min(0)
        .span(8)
        .height(7)
        .fill_opacity(8)
        .legend(
            common.VizLegendOptions()
            .show_legend(True)
            .display_mode(options.LegendDisplayMode.LIST)
            .placement(options.LegendPlacement.BOTTOM)
        )
    )


def build_quantile_queries(
    metric: str, window: str = "[]", quantiles=(0.5, 0.99)
) -> dict[str, str]:
    bucket_rates = f"sum by (le) (rate({metric}_bucket{window}))"
    return {
        f"p{quantile * 100:g}": f"histogram_quantile({quantile}, {bucket_rates})"
        for quantile in quantiles
    }


def build_field_gauge_queries(metric: str) -> dict[str, str]:
    """The gauge has a series only for an affected field, so the total keeps the panel non-empty."""
    return {
        "{{field}}": f"max by (field) ({metric})",
        "in all": f"count(max by (field) ({metric})) or 0 * max(skewline_broker_up)",
    }
