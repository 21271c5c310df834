"""The chart of each family's speed against the fastest peer's.

It is drawn from a page's tables, so sections that were timed in separate runs appear together.
"""

from pathlib import Path
from typing import Any

from benchmarks.report import MISSING, read_factor, read_region

_PANELS = {
    "Whole networks": "networks-families",
    "Layers, channels-last with packed weights": "channels-last-families",
    "Layers, C-ordered": "families",
}
_COLOURS = {"forward": "#0072b2", "train": "#e69f00", "penalty": "#009e73"}
_TICKS = (0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128)

Speedups = dict[tuple[str, str], float]  # by family and mode


def draw(page: Path) -> None:
    """Save the chart beside a page, unless that has no table of families."""
    panels = {title: found for title, region in _PANELS.items() if (found := _read(page, region))}
    if not panels:
        return
    import matplotlib as mpl  # a GPU machine may have nothing but CuPy and NumPy
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    heights = [len(_families(speedups)) for speedups in panels.values()]
    figure = Figure(figsize=(7, 0.7 + sum(0.4 + 0.42 * n for n in heights)), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, speedups) in zip(column, panels.items(), strict=True):
        _draw_bars(axes, speedups)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    ratios = [ratio for speedups in panels.values() for ratio in speedups.values()]
    axes.set_xscale("log", base=2)
    axes.set_xticks(_TICKS, [f"{tick:g}×" for tick in _TICKS])
    axes.set_xlim(min(1, *ratios) / 1.5, max(1, *ratios) * 1.5)
    axes.set_xlabel("Fastest peer's time over ours (geometric mean)")
    key = [Patch(color=colour, label=mode) for mode, colour in _COLOURS.items()]
    figure.legend(handles=key, loc="outside upper center", ncols=3, frameon=False)
    # Text stays text and nothing varies between runs but the data, so the file is small and diffs.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cupyops"}):
        figure.savefig(page.with_suffix(".svg"), metadata={"Date": None})


def _read(page: Path, region: str) -> Speedups:
    return {
        (row["Family"].removeprefix("channels_last_"), mode): ratio
        for row in read_region(page, region)
        for mode in _COLOURS
        if (ratio := read_factor(row.get(f"vs fastest: {mode}", MISSING))) is not None
    }


def _families(speedups: Speedups) -> list[str]:
    return list(dict.fromkeys(family for family, _ in speedups))


def _draw_bars(axes: Any, speedups: Speedups) -> None:
    """Draw one bar for each family and mode, from parity to the fastest peer's time over ours."""
    families = _families(speedups)
    for place, (mode, colour) in enumerate(_COLOURS.items(), -1):
        ratios = {family: ratio for (family, m), ratio in speedups.items() if m == mode}
        rows = [families.index(family) + 0.28 * place for family in ratios]
        lengths = [ratio - 1 for ratio in ratios.values()]
        bars = axes.barh(rows, lengths, height=0.26, left=1, color=colour)
        axes.bar_label(bars, [f"{ratio:.1f}×" for ratio in ratios.values()], padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(families)), families)
    axes.set_ylim(len(families) - 0.5, -0.5)
    axes.spines[["top", "right"]].set_visible(False)
