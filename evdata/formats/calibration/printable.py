"""Boards laid out for paper and for screens."""

from pathlib import Path

import numpy as np

from evdata.formats.calibration.boards import Board, Checkerboard, CircleGrid
from evdata.formats.calibration.tag_boards import AprilGrid, Charuco

PAPERS_MM = {
    "a0": (1189, 841),
    "a1": (841, 594),
    "a2": (594, 420),
    "a3": (420, 297),
    "a4": (297, 210),
    "letter": (279.4, 215.9),
    "tabloid": (431.8, 279.4),
}
MARGIN_MM = 15
BLINK_HZ = 2.5
"""Under the three flashes a second that are safe for people with photosensitive epilepsy."""
BLINK_GREY = 0.55
"""White dims to this display value, not to black, so that frame cameras never lose the board."""

_COUNTS = {"aprilgrid": (6, 6), "checkerboard": (6, 9), "circlegrid": (5, 7), "charuco": (7, 10)}
_PAGE = """\
<!doctype html>
<meta charset="utf-8">
<title>Calibration board</title>
<style>
  body {{ margin: 0; height: 100vh; display: flex; flex-direction: column; font: 15px sans-serif }}
  body.blinking {{ animation: blink {period}s step-end infinite }}
  @keyframes blink {{ 50% {{ background: rgb({grey} {grey} {grey}) }} }}
  body {{ background: white }}
  svg {{ flex: 1; min-height: 0 }}
  p {{ margin: 1em; text-align: center }}
  .blinking p {{ visibility: hidden }}
</style>
<body onclick="this.classList.toggle('blinking')">
<svg viewBox="{view}"><path d="{path}"/></svg>
<p>Go to full screen, measure the black pattern's width, and run
<code>{command} --width-mm WIDTH</code> for its target file.
Click to start or stop the flashing.</p>
</body>
"""


def standard_board(
    kind: str = "aprilgrid",
    rows: int | None = None,
    cols: int | None = None,
    paper: str = "a4",
    width_mm: float | None = None,
) -> Board:
    """As wide as asked, or as large as fits the paper with sides of whole half millimetres."""
    rows, cols = rows or _COUNTS[kind][0], cols or _COUNTS[kind][1]
    extent = np.diff(_board(kind, rows, cols, 1).ink.bounds, axis=0)[0]
    room = np.array(PAPERS_MM[paper]) - 2 * MARGIN_MM
    largest_mm = (room / np.sort(extent)[::-1]).min()
    side_mm = width_mm / extent[0] if width_mm else np.floor(2 * largest_mm) / 2
    return _board(kind, rows, cols, round(side_mm / 1000, 7))


def write_pdf(path: Path, board: Board, paper: str) -> None:
    """On the given paper, or on a larger page if the board needs one."""
    from matplotlib.figure import Figure
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path as Outline

    ink, bounds = board.ink, 1000 * board.ink.bounds
    extent = bounds[1] - bounds[0]
    page = np.maximum(
        PAPERS_MM[paper][:: 1 if extent[0] > extent[1] + 1e-6 else -1], extent + 2 * MARGIN_MM
    )
    figure = Figure(figsize=tuple(page / 25.4))
    (left, bottom), (right, top) = bounds.mean(axis=0) + np.outer([-0.5, 0.5], page)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    # One path, so that no hairlines show between cells.
    shapes = [
        Outline(1000 * box[[[0, 1], [2, 1], [2, 3], [0, 3], [0, 1]],], closed=True)
        for box in ink.boxes
    ]
    shapes += [Outline.circle((x, y), radius) for x, y, radius in 1000 * ink.discs]
    axes.add_artist(PathPatch(Outline.make_compound_path(*shapes), color="black", linewidth=0))
    caption = f"Print at 100%. The pattern must measure {extent[0]:.1f} by {extent[1]:.1f} mm."
    figure.text(0.5, 6 / page[1], caption, size=7, color="0.4", ha="center")
    figure.savefig(path, format="pdf", metadata={"CreationDate": None})


def write_page(path: Path, board: Board, command: str) -> None:
    ink, (low, high) = board.ink, 1000 * board.ink.bounds
    margin = 500 * board.pitch
    view = [low[0] - margin, -high[1] - margin, *(high - low + 2 * margin)]
    shapes = [
        f"M{x0:.4f} {-y0:.4f}H{x1:.4f}V{-y1:.4f}H{x0:.4f}z" for x0, y0, x1, y1 in 1000 * ink.boxes
    ]
    shapes += [
        f"M{x - r:.4f} {-y:.4f}"
        + "".join(f"a{r:.4f} {r:.4f} 0 0 0 {d:.4f} 0" for d in (2 * r, -2 * r))
        for x, y, r in 1000 * ink.discs
    ]
    fields = {"period": 1 / BLINK_HZ, "grey": round(255 * BLINK_GREY), "command": command}
    path.write_text(
        _PAGE.format(view=" ".join(f"{v:.4f}" for v in view), path="".join(shapes), **fields)
    )


def _board(kind: str, rows: int, cols: int, side: float) -> Board:
    if kind == "aprilgrid":
        return AprilGrid(tag_rows=rows, tag_cols=cols, tag_size=side, tag_spacing=0.3)
    if kind == "checkerboard":
        return Checkerboard(
            target_rows=rows, target_cols=cols, row_spacing_meters=side, col_spacing_meters=side
        )
    if kind == "circlegrid":
        return CircleGrid(target_rows=rows, target_cols=cols, spacing_meters=side)
    marker = round(0.7 * side, 7)
    return Charuco(
        squares_x=cols,
        squares_y=rows,
        square_length=side,
        marker_length=marker,
        dictionary="DICT_5X5_1000",
    )
