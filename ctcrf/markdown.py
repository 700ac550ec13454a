"""Tables of results, for the terminal and for the docs."""

import math
from collections.abc import Iterable, Sequence
from typing import Any


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], digits: int = 3) -> str:
    """Lay out a Markdown table whose columns also line up as plain text. NaN becomes a dash."""
    cells = [[cell(value, digits) for value in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def cell(value: str | float, digits: int) -> str:
    """Format a number, or escape text."""
    if isinstance(value, str):
        return value.replace("|", r"\|")
    return "-" if math.isnan(value) else f"{value:.{digits}f}"
