"""Tables for the terminal and for the marked regions of a Markdown page."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

MISSING = "–"


class Judged(NamedTuple):
    """A figure or a title, and a note on its target. The manual leaves the note out."""

    text: str
    note: str

    def __str__(self) -> str:
        return f"{self.text} ({self.note})"


Text = str | Judged


class Table(NamedTuple):
    """Text in rows. `region` names its place in a page; the first `labels` columns are words."""

    region: str
    title: Text
    header: list[str]
    rows: list[list[Text]]
    labels: int = 1

    def markdown(self, *, notes: bool = True) -> str:
        """Lay the table out, aligned so that it also reads well as plain text."""

        def show(text: Text) -> str:
            return text.text if isinstance(text, Judged) and not notes else str(text)

        title, rows = show(self.title), [[*map(show, row)] for row in self.rows]
        if not rows:
            return f"{title}: none."
        widths = [max(3, *map(len, cells)) for cells in zip(self.header, *rows, strict=True)]
        sides = ["<" if i < self.labels else ">" for i in range(len(widths))]
        columns = list(zip(sides, widths, strict=True))
        rule = ["-" * (width - 1) + (":" if side == ">" else "-") for side, width in columns]
        line = "|" + "".join(f" {{:{side}{width}}} |" for side, width in columns)
        lines = [line.format(*row) for row in (self.header, rule, *rows)]
        return "\n".join([f"{title}:", "", *lines])


def figure(value: float | None, scale: float = 1, unit: str = "") -> str:
    """Write a positive number to about three digits."""
    if value is None:
        return MISSING
    value *= scale
    decimals = sum(value < bound for bound in (100, 10, 0.1))
    return f"{value:.{decimals}f}{unit}"


def milliseconds(seconds: float | None) -> str:
    """Write a time."""
    return figure(seconds, 1e3)


def factor(ratio: float | None) -> str:
    """Write a ratio."""
    return figure(ratio, unit="×")


def read_factor(cell: str) -> float | None:
    """Read back a ratio, with or without its note."""
    return None if cell == MISSING else float(cell.partition("×")[0])


def quotient(a: float | None, b: float | None) -> float | None:
    """Divide two measurements, either of which may be missing."""
    return a / b if a is not None and b else None


def read_region(page: Path, region: str) -> list[dict[str, str]]:
    """Read back the table in a region of a page, if any, as each row's cells by their headings."""
    found = _find(region, page.read_text(encoding="utf-8"))
    lines = [line for line in found[0].splitlines() if line.startswith("|")] if found else []
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]
    return [dict(zip(rows[0], cells, strict=True)) for cells in rows[2:]]


def fill_regions(page: Path, tables: Iterable[Table], *, append: bool, notes: bool = False) -> None:
    """Put each table between ``<!-- begin REGION -->`` and ``<!-- end REGION -->``.

    A table with no region in the page gets one at the end if `append`, and is otherwise left out.
    """
    text = page.read_text(encoding="utf-8") if page.exists() else ""
    for table in tables:
        name = table.region
        region = f"<!-- begin {name} -->\n{table.markdown(notes=notes)}\n<!-- end {name} -->"
        if old := _find(name, text):
            text = text[: old.start()] + region + text[old.end() :]
        elif append:
            text += f"\n{region}\n"
    page.write_text(text, encoding="utf-8")


def _find(region: str, text: str) -> re.Match[str] | None:
    return re.search(f"<!-- begin {region} -->.*?<!-- end {region} -->", text, re.DOTALL)
