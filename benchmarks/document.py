"""Writes a Markdown table between its start and end markers in docs/."""

import argparse
import platform
import re
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


def create_argument_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="the directory of the public data sets")
    parser.add_argument("--write", action="store_true", help="rewrite the table in docs/")
    return parser


def describe_machine() -> str:
    cpuinfo_path = Path("/proc/cpuinfo")
    cpuinfo = cpuinfo_path.read_text() if cpuinfo_path.exists() else ""
    cpu_names = re.findall(r"model name\s*: (.*)", cpuinfo)
    processor = f"{len(cpu_names)} cores of {cpu_names[0]}" if cpu_names else platform.machine()
    return f"{processor}, Python {platform.python_version()}"


def publish_table(
    file_name: str, marker: str, header: list[str], rows: list[list[str]], *, write: bool
) -> None:
    """Print the table. If `write` is True, also replace the `marker` section of `file_name`."""
    lines = [f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows]]
    table = "\n".join(lines) + f"\n\nMeasured on {describe_machine()}."
    print(table, flush=True)
    if write:
        path = DOCS_DIRECTORY / file_name
        start_marker, end_marker = f"<!-- {marker} -->", f"<!-- /{marker} -->"
        prefix, remainder = path.read_text().split(start_marker)
        suffix = remainder.split(end_marker)[1]
        path.write_text(f"{prefix}{start_marker}\n{table}\n{end_marker}{suffix}")
