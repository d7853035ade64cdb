"""Draws the README's chart from the tables of docs/performance.md."""

from typing import Any

import matplotlib.pyplot as plt
import report

CHART = report.PAGE.with_name("speed.svg")
TITLES = {"cuda": "On an H100", "cpu": "On two cores of a CPU"}
FASTER, SLOWER = "#2b7bba", "#d1603d"


def draw(axes: Any, ratios: dict[str, float]) -> None:
    names = sorted(ratios, key=lambda name: -ratios[name])
    heights, colours = [ratios[name] - 1 for name in names], [SLOWER if ratios[name] < 1 else FASTER for name in names]
    bars = axes.bar(names, heights, bottom=1, color=colours)
    axes.bar_label(bars, [f"{ratios[name]:.2f}" for name in names], fontsize=6.5, padding=1)
    axes.axhline(1, color="black", linewidth=0.6)
    axes.set(yscale="log", ylabel="fastest peer's time / kiln's", xmargin=0.01)
    axes.set_ylim(min(*ratios.values(), 1) / 1.4, max(ratios.values()) * 1.4)
    axes.tick_params(axis="y", which="both", left=False, labelleft=False)
    axes.set_xticks(names, names, rotation=45, ha="right", rotation_mode="anchor")
    axes.spines[["top", "right", "left"]].set_visible(False)


def main() -> None:
    # The same tables then give the same file, and its figures can be searched.
    plt.rcParams.update({"svg.hashsalt": "kiln", "svg.fonttype": "none", "font.size": 9})
    figure, panels = plt.subplots(len(TITLES), figsize=(11, 6), layout="constrained")
    for axes, (device, title) in zip(panels, TITLES.items(), strict=True):
        draw(axes, report.ratios(device))
        axes.set_title(title)
    figure.savefig(CHART, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
