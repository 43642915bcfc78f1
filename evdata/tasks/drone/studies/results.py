"""How a study hands in its rows: as a table, a JSON file and plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evdata.formats.run_folder import write_json
from evdata.store.change import Outcome

Row = dict[str, Any]


def panels(titles: Sequence[str], sharey: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Figure((3.6 * len(titles), 3.1), layout="constrained")
    each_axes = list(figure.subplots(1, len(titles), squeeze=False, sharey=sharey)[0])
    for axes, title in zip(each_axes, titles, strict=True):
        axes.set_title(title, loc="left", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, each_axes


def results(
    folder: Path,
    rows: list[Row],
    columns: Mapping[str, str],
    figures: Mapping[str, Figure],
    notes: Sequence[str] = (),
    **facts: Any,
) -> Outcome:
    """`columns` has each heading's format, such as `{map50:.3f}`. A `None` is not reported."""
    folder.mkdir(parents=True, exist_ok=True)
    plots = [folder / f"{name}.png" for name in figures]
    for path, figure in zip(plots, figures.values(), strict=True):
        figure.savefig(path, dpi=130)
    facts = {"rows": rows, **facts, "notes": list(notes)}
    write_json(folder / f"{next(iter(figures))}.json", facts)
    cells = [list(columns), *([_cell(form, row) for form in columns.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    table = ["  ".join(map(str.rjust, line, widths)) for line in cells]
    lines = [*table, *notes, *(f"wrote {path}" for path in plots)]
    return Outcome("\n".join(lines), facts | {"plots": list(map(str, plots))})


def _cell(form: str, row: Row) -> str:
    try:
        return form.format(**row)
    except TypeError:
        return "not reported"
