"""A recording in Rerun's terms: an entity for each stream, with its camera's pose and lens.

Times are seconds from the recording's start.
"""

import secrets
from pathlib import Path

import numpy as np
import rerun as rr
import rerun.blueprint as layout

from evdata.core import progress
from evdata.core.labels import Labels
from evdata.core.samples import Image, Times
from evdata.quality.findings import start_of
from evdata.represent import Preview
from evdata.represent.brightness import colour
from evdata.represent.drawing import CLASS_RGB, jpeg
from evdata.store.recording import Recording

_TIMELINE = "time"
_PLANE_M = 0.2


class Scene:
    def __init__(self, recording: Recording, stretch: tuple[int, int], window_us: int) -> None:
        """`stretch` is in microseconds from the start."""
        self._recording, self._stretch, self._window_us = recording, stretch, window_us
        # Rerun keeps one layout for each application, and recordings differ in their streams.
        name = "evdata-" + "-".join(recording)
        self._sink = rr.RecordingStream(name, recording_id=secrets.token_hex(16))

    def write(self, path: Path) -> None:
        recording, sink = self._recording, self._sink
        sink.save(path, self._layout())
        sink.send_recording_name(recording.name)
        for name, stream in recording.items():
            if stream.record.kind == "events":
                self._events(name)
            elif stream.record.size:
                self._frames(name)
            else:
                self._rows(name)
            self._camera(name)
        for name, labels in recording.labels.items():
            self._boxes(name, labels)
        sink.disconnect()

    def _layout(self) -> layout.Blueprint:
        recording, views, plots = self._recording, [], []
        for name, stream in recording.record.streams.items():
            title = name if recording.clock(name).is_synced else f"{name} (not synced)"
            if stream.size:
                views.append(layout.Spatial2DView(origin=self._image(name), name=title))
            if stream.kind not in ("frames", "depth"):
                plots.append(layout.TimeSeriesView(origin=_path("plots", name), name=title))
        if placed := list(filter(recording.is_calibrated, recording)):
            shown = [f"{_path('rig', name)}/**" for name in placed]
            views.append(layout.Spatial3DView(origin="rig", contents=shown, name="rig"))
        rows = [row(*of) for row, of in ((layout.Grid, views), (layout.Horizontal, plots)) if of]
        screen = layout.Vertical(*rows, row_shares=[3, 1][: len(rows)])
        return layout.Blueprint(screen, layout.TimePanel(timeline=_TIMELINE))

    def _camera(self, name: str) -> None:
        """Rerun knows only pinholes, so the lens's distortion is left out."""
        if self._recording.is_calibrated(name):
            rig = self._recording.rig
            pose, (fx, fy), (cx, cy) = rig.world_from(name), rig[name].focal, rig[name].centre
            up = (
                rr.ViewCoordinates.RIGHT_HAND_Z_UP if rig.world_from_rig else rr.ViewCoordinates.RDF
            )
            lens = rr.Pinhole(
                focal_length=[fx, fy],
                principal_point=[cx + 0.5, cy + 0.5],  # Rerun has pixel edges on integers
                resolution=rig[name].size,
                image_plane_distance=_PLANE_M,
            )
            place = rr.Transform3D(translation=pose[:3, 3], mat3x3=pose[:3, :3])
            for path, what in (("rig", up), (_path("rig", name), place), (self._image(name), lens)):
                self._sink.log(path, what, static=True)

    def _events(self, name: str) -> None:
        stream, start = self._recording[name], start_of(self._recording, name)
        t0, t1 = np.clip(np.add(self._stretch, start), *stream.span).tolist()
        # Rerun shows a picture from its time on, and boxes belong to the middle of theirs.
        edges = np.arange(t0, t1, self._window_us)
        for t in progress.track(edges.tolist(), name):
            self._at(name, t)
            half = self._window_us // 2
            self._picture(name, stream.render(Preview(), t - half, t - half + self._window_us))
            rate = stream.count(t, t + self._window_us) / self._window_us
            self._sink.log(_path("plots", name, "million events a second"), rr.Scalars(rate))

    def _frames(self, name: str) -> None:
        stream = self._recording[name]
        for number in progress.track(self._chosen(name, stream.times), name):
            self._at(name, stream.times[number])
            if stream.record.kind == "depth":
                depth = rr.DepthImage(stream.raw(number), meter=1 / stream.scale)
                self._sink.log(self._image(name), depth)
            else:
                self._picture(name, colour(stream[number]))

    def _rows(self, name: str) -> None:
        stream = self._recording[name]
        rows = stream.rows[self._chosen(name, stream.times)]
        elapsed = (rows["t"] - start_of(self._recording, name)).astype("timedelta64[us]")
        for field in rows.dtype.names[1:] if len(rows) else ():
            self._sink.send_columns(
                _path("plots", name, field),
                [rr.TimeColumn(_TIMELINE, duration=elapsed)],
                rr.Scalars.columns(scalars=rows[field].astype(float)),
            )

    def _boxes(self, name: str, labels: Labels) -> None:
        path, palette = f"{self._image(labels.stream)}/{_path(name)}", np.array(CLASS_RGB, np.uint8)
        # Where a labelled span ends, its last boxes must not linger.
        times = np.union1d(labels.times, labels.spans[:, 1])
        for t in times[self._chosen(labels.stream, times)]:
            boxes = labels.at(t)
            self._at(labels.stream, t)
            drawn = rr.Boxes2D(
                array=np.stack([boxes[side] for side in "xywh"], -1),
                array_format=rr.Box2DFormat.XYWH,
                colors=palette[boxes["class_id"] % len(palette)],
                labels=[labels.classes[number] for number in boxes["class_id"]],
            )
            self._sink.log(path, drawn)

    def _picture(self, name: str, image: Image) -> None:
        picture = rr.EncodedImage(contents=jpeg(image), media_type="image/jpeg")
        self._sink.log(self._image(name), picture)

    def _chosen(self, name: str, times: Times) -> range:
        return range(*np.searchsorted(times - start_of(self._recording, name), self._stretch))

    def _at(self, name: str, t: int) -> None:
        elapsed = int(t) - start_of(self._recording, name)
        self._sink.set_time(_TIMELINE, duration=np.timedelta64(elapsed, "us"))

    @staticmethod
    def _image(name: str) -> str:
        return _path("rig", name, "image")


def _path(*names: str) -> str:
    return "/".join(map(rr.escape_entity_path_part, names))
