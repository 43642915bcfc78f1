"""RealSense colour, depth and IMU, on the camera's own clock and with its factory calibration."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain, count
from typing import Any

import numpy as np
from pydantic import Field

from evdata.capture.device import POLL_S, Device, DeviceError, Reading, Settings, host_us
from evdata.capture.devices.cameras import READ_TIMEOUT_S, FrameSize
from evdata.core.camera import camera_matrix
from evdata.core.errors import NotReadyError, not_found, one_line
from evdata.core.samples import IMU, Frame, Kind, make_rows
from evdata.core.words import dimensions
from evdata.formats.bags.calibration import Placed, as_rig, lens
from evdata.formats.calibration.entries import rigid
from evdata.formats.source import Source, StreamInfo
from evdata.store.takes.records import DeviceRecord

_STREAMS: dict[str, tuple[str, Kind, str]] = {
    "color": ("rgb", "frames", "rgb8"),
    "depth": ("depth", "depth", "z16"),
    "gyro": ("imu", "imu", "motion_xyz32f"),
    "accel": ("imu", "imu", "motion_xyz32f"),
}
_QUEUE_FRAMES = 2048
_WRAP_US = 1 << 32
_IMU_BATCH = 4


class RealSenseSettings(Settings):
    size: FrameSize = (640, 480)
    depth_size: FrameSize = (640, 480)
    fps: int = Field(30, ge=1, le=300)
    emitter: bool = False
    """The infrared dots improve depth, but flood an event camera that has no infrared filter."""
    imu: bool = True
    """Where the camera has one."""


def library() -> Any:
    try:
        import pyrealsense2
    except ModuleNotFoundError:
        raise NotReadyError(
            "pyrealsense2 is not installed; run: pip install 'evdata[capture]' (on Arm, with "
            "Python 3.12)"
        ) from None
    except ImportError as error:
        raise NotReadyError(
            f"pyrealsense2 does not load ({one_line(error)}); run: sudo apt install libusb-1.0-0"
        ) from None
    return pyrealsense2


def cameras() -> dict[str, Any]:
    """Those on USB, by serial number."""
    rs = library()
    found = rs.context('{"dds": false}').query_devices()
    return {camera.get_info(rs.camera_info.serial_number): camera for camera in found}


class RealSense(Device):
    settings_model = RealSenseSettings

    def __init__(self, address: str, settings: RealSenseSettings) -> None:
        self._rs, self.settings, self._stack = library(), settings, ExitStack()
        self._queue, self._latest = self._rs.frame_queue(_QUEUE_FRAMES, True), dict[str, int]()
        try:
            if not (found := cameras()):
                raise DeviceError("no RealSense is attached; run `evdata doctor`")
            if (serial := address or next(iter(found))) not in found:
                raise not_found("RealSense", serial, found)
            self._start(found[serial], serial)
        except BaseException as error:
            self.close()
            if isinstance(error, RuntimeError):
                problem = f"cannot open the RealSense ({one_line(error)}); run `evdata doctor`"
                raise DeviceError(problem) from None
            raise

    def read(self, start_us: int) -> Iterator[Reading | None]:
        motion: dict[str, list[tuple[float, ...]]] = {"gyro": [], "accel": []}
        heard = host_us()
        for frame in chain(self._first.values(), (self._next() for _ in count())):
            if frame is None:
                if host_us() - heard > READ_TIMEOUT_S * 1e6:
                    raise DeviceError("the RealSense has stopped sending")
                yield None
                continue
            word, heard = frame.profile.stream_type().name, host_us()
            t = self._time(frame, self.source.streams[_STREAMS[word][0]].clock)
            if word not in motion:
                yield Reading(_STREAMS[word][0], Frame(t, np.array(frame.get_data())), heard)
                continue
            vector = frame.as_motion_frame().get_motion_data()
            motion[word].append((t, vector.x, vector.y, vector.z))
            if len(motion["gyro"]) >= _IMU_BATCH and word == "accel":
                # The two run at different rates, so acceleration is read off at the gyro's times.
                gyro, accel = np.array(motion["gyro"]), np.array(motion["accel"])
                at_gyro = [np.interp(gyro[:, 0], accel[:, 0], axis) for axis in accel.T[1:]]
                rows = make_rows(IMU, gyro[:, 0], np.transpose(at_gyro), gyro[:, 1:])
                motion = {"gyro": [], "accel": motion["accel"][-2:]}
                yield Reading("imu", rows, heard)

    def close(self) -> None:
        with suppress(RuntimeError):  # an unplugged camera cannot be stopped
            self._stack.close()

    def _start(self, camera: Any, serial: str) -> None:
        rs, reported = self._rs, {}
        wanted = {
            rs.option.global_time_enabled: 0,
            rs.option.emitter_enabled: self.settings.emitter,
        }
        profiles, scale = self._choose(camera), None
        for sensor in camera.query_sensors():
            words = {p.stream_type().name for p in sensor.get_stream_profiles()} & profiles.keys()
            if not words:
                continue
            for option, value in wanted.items():
                if sensor.supports(option):
                    sensor.set_option(option, float(value))
            reported["+".join(sorted(words))] = _options(sensor)
            if "depth" in words:
                scale = float(f"{sensor.get_option(rs.option.depth_units):.6g}")
            sensor.open([profiles[word] for word in words])
            self._stack.callback(sensor.close)
            sensor.start(self._queue)
            self._stack.callback(sensor.stop)
        self._wait_for(set(profiles))
        # Without the kernel's metadata, pictures get the computer's time and the IMU keeps its own.
        domains = {word: frame.frame_timestamp_domain.name for word, frame in self._first.items()}
        streams, placed = {}, {}
        for word, profile in profiles.items():
            name, kind, _ = _STREAMS[word]
            streams[name] = info = StreamInfo(kind, lens=name)
            info.clock = domains[word] if len(set(domains.values())) > 1 else ""
            if kind != "imu":
                placed[name] = _placed(profile, profiles["depth"])
                info.size = placed[name].camera.size
        streams["depth"].depth_scale = scale
        self.source = Source("realsense", "realsense", streams, rig=as_rig(placed))
        self.record = DeviceRecord(
            model=camera.get_info(rs.camera_info.name),
            serial=serial,
            settings={**reported, "fps": self.settings.fps, "timestamps": dict(domains)},
        )

    def _choose(self, camera: Any) -> dict[str, Any]:
        offered = [p for sensor in camera.query_sensors() for p in sensor.get_stream_profiles()]
        sizes, chosen = {"color": self.settings.size, "depth": self.settings.depth_size}, {}
        for word, (_, _, format) in _STREAMS.items():
            fitting = [
                p for p in offered if (p.stream_type().name, p.format().name) == (word, format)
            ]
            if word in sizes:
                videos = {p: p.as_video_stream_profile() for p in fitting}
                modes = {f"{v.width()}x{v.height()}@{v.fps()}": p for p, v in videos.items()}
                if (mode := f"{dimensions(sizes[word])}@{self.settings.fps}") not in modes:
                    raise not_found(f"{word} mode", mode, modes, "the RealSense")
                chosen[word] = modes[mode]
            elif fitting and self.settings.imu:
                chosen[word] = max(fitting, key=lambda profile: profile.fps())
        return chosen

    def _wait_for(self, words: set[str]) -> None:
        self._first: dict[str, Any] = {}
        deadline = host_us() + READ_TIMEOUT_S * 1_000_000
        while missing := words - self._first.keys():
            if host_us() > deadline:
                raise DeviceError(f"the RealSense sends no {min(missing)}; use a USB 3 port")
            if (frame := self._next()) is not None:
                self._first[frame.profile.stream_type().name] = frame

    def _next(self) -> Any:
        is_there, frame = self._queue.try_wait_for_frame(round(POLL_S * 1000))
        return frame if is_there else None

    def _time(self, frame: Any, clock: str) -> int:
        """Mid-exposure where the camera says when that was. Its counter wraps every 72 minutes."""
        t, keys = round(frame.timestamp * 1000), self._rs.frame_metadata_value
        stamps = keys.sensor_timestamp, keys.frame_timestamp
        if all(map(frame.supports_frame_metadata, stamps)):
            exposed, sent = map(frame.get_frame_metadata, stamps)
            t = _nearest(t + exposed - sent, t)
        self._latest[clock] = _nearest(t, self._latest.get(clock, t))
        return self._latest[clock]


def _nearest(t: int, near: int) -> int:
    return t + round((near - t) / _WRAP_US) * _WRAP_US


def _options(sensor: Any) -> dict[str, Any]:
    values = {}
    for option in sensor.get_supported_options():
        with suppress(RuntimeError):  # temperatures, for one, can be read only while streaming
            values[option.name] = sensor.get_option(option)
    return values


def _placed(profile: Any, depth: Any) -> Placed:
    own, pose = profile.as_video_stream_profile().get_intrinsics(), depth.get_extrinsics_to(profile)
    matrix = camera_matrix(own.fx, own.fy, own.ppx, own.ppy)
    model = own.model.name.replace("_", " ").replace("none", "")
    coefficients = own.coeffs[:4] if model.startswith("kannala") else own.coeffs
    rotation = np.reshape(pose.rotation, (3, 3), order="F")
    camera = lens((own.width, own.height), matrix, model, coefficients)
    return Placed(camera, "depth", rigid(rotation, np.array(pose.translation), "the extrinsics"))
