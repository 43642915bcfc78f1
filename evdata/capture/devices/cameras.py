"""USB and network cameras, through FFmpeg. Their frames are decoded and stored losslessly."""

import sys
from collections.abc import Iterator
from itertools import chain
from typing import Annotated

import av
from av.video.reformatter import VideoReformatter
from pydantic import BeforeValidator, Field

from evdata.capture.device import Device, DeviceError, Reading, Settings, host_us, without_secrets
from evdata.core.model import Size
from evdata.core.samples import Frame
from evdata.core.words import dimensions
from evdata.formats.hints import as_size
from evdata.formats.source import Source, StreamInfo
from evdata.store.takes.records import DeviceRecord

FrameSize = Annotated[Size, BeforeValidator(as_size)]

OPEN_TIMEOUT_S, READ_TIMEOUT_S = 10, 5
_WAITED_US, _BACKLOG_US = 20_000, 500_000
_USB_FORMATS = {"linux": "v4l2", "darwin": "avfoundation"}
_UNSTAMPED_FORMATS = {"mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"}
"""FFmpeg would make up 25 frames a second for these, so they are stamped on arrival."""


class UsbSettings(Settings):
    size: FrameSize | None = None
    fps: float | None = Field(None, gt=0, le=10_000)
    format: str | None = None
    """What the camera sends, such as mjpeg or yuyv422. Most reach HD at 30 Hz only as mjpeg."""


class FfmpegCamera(Device):
    def open(self, address: str, shown: str, format: str | None, options: dict[str, str]) -> None:
        """Wait for the first frame, which tells what the camera has agreed to."""
        options = {"probesize": "32768", "analyzeduration": "1", **options}
        try:
            self._container = av.open(
                address, "r", format, options=options, timeout=(OPEN_TIMEOUT_S, READ_TIMEOUT_S)
            )
            stream = self._container.streams.video[0]
            frames = self._container.decode(stream)
            first = next(frames)
        except (av.FFmpegError, IndexError, StopIteration) as error:
            raise DeviceError(
                f"{shown} gives no video ({_why(error)}); check it, or run `evdata doctor`"
            ) from None
        self._frames = chain([first], frames)
        self._size = width, height = first.width, first.height
        self._format = "gray" if first.format.name == "gray" else "rgb24"
        self.source = Source("camera", "camera", {"rgb": StreamInfo("frames", self._size)})
        self.record = DeviceRecord(
            model=shown,
            settings={
                "size": f"{width}x{height}",
                "fps": float(stream.average_rate) if stream.average_rate else None,
                "codec": stream.codec_context.name,
                "pixel_format": first.format.name,
            },
        )

    def read(self, start_us: int) -> Iterator[Reading | None]:
        reformatter = VideoReformatter()
        is_stamped = self._container.format.name not in _UNSTAMPED_FORMATS
        is_live, asked = False, host_us()
        try:
            for frame in self._frames:
                now = host_us()
                if (frame.width, frame.height) != self._size:
                    raise DeviceError(f"its size changed to {frame.width}x{frame.height}")
                if not is_stamped:
                    # A frame that has waited in a buffer since before the start has no known time.
                    is_live |= now - asked > _WAITED_US or now - start_us > _BACKLOG_US
                    t = now if is_live else None
                elif frame.pts is None or not frame.time_base:  # as RTSP's first frame
                    t = None
                else:
                    t = round(frame.pts * frame.time_base * 1_000_000)
                if t is not None:
                    pixels = reformatter.reformat(frame, format=self._format).to_ndarray()
                    yield Reading("rgb", Frame(t, pixels), now)
                asked = host_us()
        except av.FFmpegError as error:
            raise DeviceError(f"the camera is gone ({_why(error)})") from None
        self.ended()

    def ended(self) -> None:
        raise DeviceError("the camera ended its stream")

    def close(self) -> None:
        self._container.close()


class UsbCamera(FfmpegCamera):
    """On Linux, frames carry the kernel's time of capture."""

    settings_model = UsbSettings

    def __init__(self, address: str, settings: UsbSettings) -> None:
        self.settings, address = settings, address or "0"
        if sys.platform == "linux" and address.isdecimal():
            address = f"/dev/video{address}"
        options = {
            "video_size": settings.size and dimensions(settings.size),
            "framerate": settings.fps,
            "input_format": settings.format,
        }
        given = {key: str(value) for key, value in options.items() if value}
        self.open(address, address, _USB_FORMATS.get(sys.platform), given)


class NetworkCamera(FfmpegCamera):
    def __init__(self, address: str, settings: Settings) -> None:
        self.settings, shown = settings, without_secrets(address)
        self.open(address, shown, None, {"rtsp_transport": "tcp", "tls_verify": "1"})


def _why(error: Exception) -> str:
    """FFmpeg's whole message would hold the address, with any password."""
    is_timeout = isinstance(error, av.error.ExitError)
    return "timed out" if is_timeout else getattr(error, "strerror", None) or "no frames"
