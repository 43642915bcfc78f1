"""The view stage: it writes .rrd files, and keeps them or hands them to Rerun's viewer."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from evdata.core import progress
from evdata.core.errors import ConflictError, FormatError, NotReadyError
from evdata.quality.info import describe_recording
from evdata.quality.rerun_scene import Scene
from evdata.quality.stages import View
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.recording import Recording

_MAX_PICTURES, _FOREVER = 250_000, 1 << 60
_NOWHERE = "http://127.0.0.1:0"
OFFLINE = {"CI": "1", "ALL_PROXY": _NOWHERE, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
"""Rerun sends no analytics on CI. Its check for updates has no switch, so it gets a dead proxy."""


def view(dataset: Dataset, options: View) -> Outcome:
    recordings, out = dataset.select(options.recording, options.where), options.out
    if out and out.suffix != ".rrd":
        raise FormatError(f"--out writes an .rrd file, and {out} is not named as one")
    if out and out.exists() and not options.overwrite:
        raise ConflictError(f"{out} exists; choose another name, or add --overwrite")
    if not out and sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        raise NotReadyError("there is no screen to open the viewer on; give --out FILE.rrd")
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".view-", dir=out and out.parent) as folder:
        files = _written(Path(folder), recordings, options)
        if not out:
            progress.say("close the viewer to go on")
            _rerun("--bind", "127.0.0.1", "--port", "auto", "--hide-welcome-screen", *files)
        elif len(files) == 1:
            files[0].replace(out)
        else:
            _rerun("rrd", "merge", *files, "--output", merged := Path(folder, "all.rrd"))
            merged.replace(out)
    facts = {"recordings": [recording.name for recording in recordings], "file": out and str(out)}
    return Outcome(str(out or ""), facts)


def _written(folder: Path, recordings: Sequence[Recording], options: View) -> list[Path]:
    stretch = (
        round(options.start * 1e6) or -_FOREVER,
        _FOREVER if options.end is None else round(options.end * 1e6),
    )
    seconds = [describe_recording(recording)["seconds"] for recording in recordings]
    shown = sum(max(min(each, options.end or each) - options.start, 0) for each in seconds)
    if not shown and options.start:
        raise FormatError(f"nothing lies in that stretch; the longest lasts {max(seconds):.3f} s")
    if shown * 1000 / options.window_ms > _MAX_PICTURES:
        raise FormatError(
            f"that is over {_MAX_PICTURES:,} pictures for each camera; name a recording, or give "
            "--start and --end"
        )
    files = [folder / f"{number}.rrd" for number in range(len(recordings))]
    for recording, file in zip(progress.track(recordings, "view"), files, strict=True):
        Scene(recording, stretch, round(options.window_ms * 1000)).write(file)
    return files


def _rerun(*words: str | Path) -> None:
    command = [sys.executable, "-m", "rerun_cli", *words]
    run = subprocess.run(command, env=os.environ | OFFLINE, capture_output=True, check=False)
    if run.returncode:
        reason = run.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise NotReadyError(f"Rerun failed: {reason}; write one recording with --out FILE.rrd")
