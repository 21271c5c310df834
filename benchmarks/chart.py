"""The chart of each family's speed against the fastest peer's."""

from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

_COLOURS = {"forward": "#0072b2", "train": "#e69f00", "penalty": "#009e73"}
_TICKS = (0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128)


def draw(speedups: dict[tuple[str, str], float], path: Path) -> None:
    """Draw one bar for each (family, mode), from parity to the fastest peer's time over ours."""
    families = list(dict.fromkeys(family for family, _ in speedups))
    figure = Figure(figsize=(7, 1 + 0.42 * len(families)), layout="constrained")
    axes = figure.subplots()
    for place, (mode, colour) in enumerate(_COLOURS.items(), -1):
        ratios = {family: ratio for (family, m), ratio in speedups.items() if m == mode}
        rows = [families.index(family) + 0.28 * place for family in ratios]
        lengths = [ratio - 1 for ratio in ratios.values()]
        bars = axes.barh(rows, lengths, height=0.26, left=1, color=colour, label=mode)
        axes.bar_label(bars, [f"{ratio:.1f}×" for ratio in ratios.values()], padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xticks(_TICKS, [f"{tick:g}×" for tick in _TICKS])
    axes.set_xlim(min(1, *speedups.values()) / 1.5, max(1, *speedups.values()) * 1.5)
    axes.set_yticks(range(len(families)), families)
    axes.set_ylim(len(families) - 0.5, -0.5)
    axes.set_xlabel("Fastest peer's time over ours (geometric mean)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    # Text stays text and nothing varies between runs but the data, so the file is small and diffs.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cupyops"}):
        figure.savefig(path, metadata={"Date": None})
