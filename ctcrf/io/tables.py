"""Tables of measurements, for people, spreadsheets and programs."""

import csv
import json
from collections.abc import Mapping, Sequence
from typing import Any

from ctcrf.files import PathLike, replacing
from ctcrf.io.formats import extension


def write_report(report: Mapping[str, Any], path: PathLike) -> None:
    """Write a report as JSON, or as CSV with one row for each of its "structures"."""
    if extension(path) == ".json":
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(report, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    else:
        write_csv([{**row, **provenance(report)} for row in report["structures"]], path)


def provenance(report: Mapping[str, Any]) -> dict[str, str]:
    """Return the columns that say how a report's figures were made."""
    settings = "; ".join(f"{name}={value}" for name, value in report["settings"].items())
    return {
        "version": report["version"],
        "job": report["job"],
        "model": report["model"],
        "settings": settings,
    }


def write_csv(rows: Sequence[Mapping[str, Any]], path: PathLike) -> None:
    """Write rows so that a spreadsheet opens them with the right letters and runs none of their text."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with (
        replacing(path) as scratch,
        open(scratch, "w", newline="", encoding="utf-8-sig", errors="replace") as file,
    ):
        writer = csv.DictWriter(file, [inert(column) for column in columns], quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        writer.writerows({inert(column): inert(value) for column, value in row.items()} for row in rows)


def inert(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return (
        f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
    )
