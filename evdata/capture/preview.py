"""The cameras' pictures, served to a browser on this computer."""

import json
import secrets
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import cv2
import numpy as np

from evdata.capture import session
from evdata.capture.device import DeviceError, Samples
from evdata.capture.live import LiveView
from evdata.capture.reader import Reader
from evdata.capture.setup import Attached, attached
from evdata.capture.stages import Preview as PreviewOptions
from evdata.core import progress
from evdata.core.events import Events
from evdata.core.samples import CAMERA_KINDS, Frame
from evdata.represent.drawing import depth_picture, jpeg
from evdata.represent.preview import Preview
from evdata.store.change import Outcome
from evdata.store.depth_stream import in_metres
from evdata.store.records import Stream

_PAGE = Path(__file__).with_name("preview.html")
_WINDOW_US, _MAX_EVENTS, _MAX_PACKETS = 33_333, 1 << 20, 256


def preview(options: PreviewOptions) -> Outcome:
    with attached(options) as rig, serving(rig, options.port) as pictures:
        readers = [Reader(each, lambda *_: True, lambda note: None) for each in rig]
        for reader in readers:
            reader.on_samples, reader.attached.device.is_tunable = pictures.offer, True
        with session.stop_signal() as stop, progress.listener.get().status() as show:
            session.run(readers, options.seconds, stop, LiveView("preview", readers, show).update)
    for reader in readers:
        if reader.failure:
            raise DeviceError(reader.failure)
    counts = {name: watch.count for reader in readers for name, watch in reader.watches.items()}
    seen = ", ".join(f"{name} {count:,}" for name, count in counts.items())
    return Outcome(f"saw {seen}; nothing was recorded", {"streams": counts})


class Pictures:
    """Keeps only the latest samples. They are drawn when a browser asks, on its thread."""

    def __init__(self, streams: dict[str, Stream]) -> None:
        self.streams = {name: s for name, s in streams.items() if s.kind in CAMERA_KINDS}
        self._recent = {name: deque[Any](maxlen=_MAX_PACKETS) for name in self.streams}

    def offer(self, stream: str, samples: Samples) -> None:
        if (recent := self._recent.get(stream)) is None:
            return
        recent.append(samples)
        while len(recent) > 1 and (
            isinstance(samples, Frame) or recent[0].t[-1] < recent[-1].t[-1] - _WINDOW_US
        ):
            recent.popleft()

    def draw(self, stream: str) -> tuple[bytes, float] | None:
        """A JPEG, and a figure that peaks at the best focus."""
        if not (recent := self._recent[stream].copy()):
            return None
        record = self.streams[stream]
        if record.kind == "events":
            events = Events.concatenate(recent, recent[-1].size)[-_MAX_EVENTS:]
            width, height = events.size
            image = Preview()(events[(events.x < width) & (events.y < height)])
        elif record.depth_scale:
            image = depth_picture(in_metres(recent[-1].pixels, record.depth_scale))
        else:
            image = recent[-1].pixels
        sharpness = float(cv2.Laplacian(np.ascontiguousarray(image), cv2.CV_32F).std())
        return jpeg(np.atleast_3d(image)), sharpness


@contextmanager
def serving(rig: Sequence[Attached], port: int) -> Iterator[Pictures]:
    pictures = Pictures({name: stream for each in rig for name, stream in each.streams.items()})
    # Other users of the computer, and other web pages, cannot guess the path.
    root = f"/{secrets.token_urlsafe(12)}/"

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            name = unquote(self.path.removeprefix(root)) if self.path.startswith(root) else None
            if name == "":
                self._send("text/html; charset=utf-8", _PAGE.read_bytes())
            elif name == ".streams":
                self._send("application/json", json.dumps(list(pictures.streams)).encode())
            elif name in pictures.streams and (drawn := pictures.draw(name)):
                self._send("image/jpeg", drawn[0], Sharpness=f"{drawn[1]:.2f}")
            else:
                self.send_error(404)

        def log_message(self, format: str, *arguments: Any) -> None:
            pass

        def _send(self, kind: str, body: bytes, **headers: str) -> None:
            with suppress(ConnectionError):
                self.send_response(200)
                headers |= {"Content-Type": kind, "Cache-Control": "no-store"}
                for key, value in headers.items():
                    self.send_header(key, value)
                self.end_headers()
                self.wfile.write(body)

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        raise DeviceError(f"no preview on port {port} ({error.strerror}); change --port") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        progress.say(f"preview: http://127.0.0.1:{server.server_port}{root}")
        try:
            yield pictures
        finally:
            server.shutdown()
