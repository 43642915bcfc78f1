"""Events to boxes, beside ultralytics' own predict, and the share of training that is loading.

python -m benchmarks.drone_speed FOLDER     the FOLDER of benchmarks.drone, with its default run

evdata is timed from a window's events. ultralytics is handed the finished frame, at its full size.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch

import evdata
from benchmarks.inputs import REAL, SAMPLES
from benchmarks.tables import print_table
from evdata import Events, stages
from evdata.formats.yolo_weights import ultralytics
from evdata.represent import Histogram
from evdata.represent.brightness import log_brightness
from evdata.simulate.sensor import simulate_events
from evdata.simulate.stages import SensorOptions
from evdata.store.events.windows import Cut
from evdata.tasks.checkpoint import Checkpoint
from evdata.tasks.drone import architecture
from evdata.tasks.drone.detector import Detector
from evdata.tasks.drone.frames import DEFAULT_WINDOW_US, Framing
from evdata.tasks.drone.model import Network
from evdata.tasks.drone.presets import PRESETS, box_side
from evdata.tasks.samples import Samples
from evdata.tasks.training import fit

_HD = 1280, 720
_GAIN = 46
"""Fits log(1 + count) into the bytes of an image."""
_WARM_UP, _BATCH = 3, 32


def inputs(dataset: Path, count: int) -> dict[str, list[Events]]:
    samples, cut = Samples(evdata.open(dataset), "test"), Cut(DEFAULT_WINDOW_US)
    spread = [samples[n] for n in np.linspace(0, len(samples) - 1, 4 * count).astype(int)]
    room, driving = (evdata.read_events(SAMPLES / REAL[key]) for key in ("sparse HD", "dense HD"))
    numbers = (room.t - room.t[0]) // DEFAULT_WINDOW_US
    return {
        "test clips, 640x512": [cut.at(each.events, each.t).events() for each in spread],
        "fixed HD, simulated": list(islice(_enlarged(SAMPLES / "drones/drone_027.mp4"), count)),
        "sparse HD, real": [room[numbers == n] for n in range(numbers[-1])][:count],
        "moving HD, real": [driving] * (count // 3),
    }


def _enlarged(video: Path) -> Iterator[Events]:
    with av.open(str(video)) as container:
        frames = (
            (n * DEFAULT_WINDOW_US, log_brightness(frame.reformat(*_HD, "gray").to_ndarray()))
            for n, frame in enumerate(container.decode(video=0))
        )
        yield from simulate_events(frames, _HD, SensorOptions())


def peer(network: Network, path: Path, as_onnx: bool = False) -> Callable[[Any], object]:
    """The same weights in an ultralytics checkpoint, which undo its division by 255."""
    network.head.dynamic = network.head.export = False
    network.yolo.model[0].conv.weight.data *= 255 / _GAIN
    torch.save({"model": network.yolo, "train_args": {}}, path)
    model = ultralytics().YOLO(path)
    if as_onnx:
        model = ultralytics().YOLO(
            model.export(format="onnx", dynamic=True, simplify=False), "detect"
        )
    return lambda image: model.predict(image, imgsz=image.shape[:2], verbose=False)


def milliseconds(call: Callable[[Any], object], arguments: list[Any]) -> np.ndarray:
    times = []
    for argument in arguments[:_WARM_UP] + arguments:
        started = time.perf_counter()
        call(argument)
        times.append(1000 * (time.perf_counter() - started))
    return np.array(times[_WARM_UP:])


def time_detection(folder: Path, scratch: Path, count: int) -> None:
    run, int8 = folder / "default", scratch / "int8.onnx"
    stages.deploy_drone(weights=run, out=int8, int8=folder / "dataset")
    checkpoint = Checkpoint.load(run, "drone")
    ours = {
        "evdata": Detector.open(run),
        "evdata, INT8": Detector.open(int8),
        "evdata, whole frames": Detector.open(run, skip_empty=False),
        "evdata, whole frames, INT8": Detector.open(int8, skip_empty=False),
    }
    threads = torch.get_num_threads()
    peers = {
        "ultralytics, same network": peer(_unfused(checkpoint), scratch / "a.pt"),
        "ultralytics, same network, ONNX": peer(_unfused(checkpoint), scratch / "b.pt", True),
        "ultralytics, yolov5n": peer(
            Network(architecture.named("yolov5n", 0), 1), scratch / "c.pt"
        ),
    }
    columns = {}
    for name, windows in inputs(folder / "dataset", count).items():
        frames = (np.moveaxis(Histogram()(events), 0, -1) for events in windows)
        images = [np.ascontiguousarray(_GAIN * np.log1p(each, dtype="f4"), "u1") for each in frames]
        columns[name] = [milliseconds(lambda e, d=d: d.find(e, 0), windows) for d in ours.values()]
        for call in peers.values():
            call(images[0])
            torch.set_num_threads(threads)  # ultralytics leaves a core free when it first predicts
            columns[name].append(milliseconds(call, images))
    rows = [
        [
            name,
            *(
                f"{each[n].mean():.1f} ({np.percentile(each[n], 99):.1f})"
                for each in columns.values()
            ),
        ]
        for n, name in enumerate([*ours, *peers])
    ]
    print_table("Milliseconds a frame: mean (99th percentile)", ["", *columns], rows)


def _unfused(checkpoint: Checkpoint) -> Network:
    network = Network(checkpoint.architecture, len(checkpoint.card.classes))
    network.yolo.load_state_dict(checkpoint.state)
    return network


def time_loading(dataset: Path, steps: int) -> None:
    """With no workers, so that all of the loading is waited for."""
    samples, preset, waits = Samples(evdata.open(dataset), "train"), PRESETS["default"], []
    network = Network(architecture.named("compact", box_side(samples, 99)), 1)
    crops = preset.crops(samples, Framing(), preset.crop(samples, Framing(), None), seed=0)

    def batches(_: int) -> Iterator[Any]:
        source = crops.batches(_BATCH, steps)
        for _ in range(steps):
            started = time.perf_counter()
            batch = next(source)
            waits.append(time.perf_counter() - started)
            yield batch

    fit(network, batches, _WARM_UP, 0.001, network.loss)
    waits.clear()
    started = time.perf_counter()
    fit(network, batches, steps, 0.001, network.loss)
    total, loading = time.perf_counter() - started, sum(waits)
    cells = [f"{1000 * seconds / steps:.1f}" for seconds in (total, loading)]
    print_table(
        "Training", ["ms a step", "ms loading", "Share"], [[*cells, f"{loading / total:.1%}"]]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=36, help="of each HD input")
    given = parser.parse_args()
    time_loading(given.folder / "dataset", 8 * (given.frames // 2))
    with tempfile.TemporaryDirectory() as scratch:
        time_detection(given.folder, Path(scratch), given.frames)


if __name__ == "__main__":
    main()
