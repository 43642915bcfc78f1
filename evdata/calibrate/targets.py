"""The target stage."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from evdata.calibrate.outputs import write_files
from evdata.calibrate.stages import MakeTarget
from evdata.formats.calibration.boards import Wand
from evdata.formats.calibration.printable import standard_board, write_page, write_pdf
from evdata.formats.calibration.target_file import write_target
from evdata.store.change import Outcome


def make_target(options: MakeTarget) -> Outcome:
    stem = options.folder / options.kind
    writers: dict[str, Callable[[Path], object]]
    if options.kind == "wand":
        writers = {".yaml": partial(write_target, target=Wand())}
        advice = "edit it to match your wand"
    else:
        board = standard_board(
            options.kind, options.rows, options.cols, options.paper, options.width_mm
        )
        counts = [
            f"--{key} {n}" for key, n in (("rows", options.rows), ("cols", options.cols)) if n
        ]
        command = " ".join(["evdata target", options.kind, "screen", *counts])
        writers = {
            ".yaml": partial(write_target, target=board),
            ".pdf": partial(write_pdf, board=board, paper=options.paper),
            ".html": partial(write_page, board=board, command=command),
        }
        width, height = 1000 * np.diff(board.ink.bounds, axis=0)[0]
        advice = f"printed at 100%, the pattern measures {width:.1f} by {height:.1f} mm"
    files = {stem.with_suffix(suffix): write for suffix, write in writers.items()}
    changed = write_files(files, options.overwrite)
    names = [str(path) for path in files]
    return Outcome(f"wrote {', '.join(names)}; {advice}", {"files": names}, unchanged=not changed)
