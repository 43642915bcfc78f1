"""Stand-ins for attached cameras, built from the drivers' own types."""

import dataclasses
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np
import pytest

from evdata.core.samples import TRIGGER, make_rows
from evdata.formats.prophesee.evt3_encoder import Encoder
from tests.support import random_events

# The driver's structured arrays, as its structured_array.rs declares them.
POLARITY = np.dtype([("t", "<u8"), ("x", "<u2"), ("y", "<u2"), ("on", "?")])
AXES = [f"{sensor}_{axis}" for sensor in ("accelerometer", "gyroscope") for axis in "xyz"]
MOTION = np.dtype([("t", "<u8"), *((name, "<f4") for name in (*AXES, "temperature"))])
RISING = np.dtype([("t", "<u8"), ("id", "u1"), ("rising", "?")])
POLARISED = np.dtype([("t", "<u8"), ("id", "u1"), ("polarity", "u1")])

PACKETS, OVERFLOW_AT, BIAS_LIMIT = 12, 6, 100


def events_of(packet):
    return random_events(packet, 500, (346, 260), 9000, 5_000_000 + 10_000 * packet)


class EventCamera:
    """Gives some packets, loses one, and then stays silent or is unplugged."""

    def __init__(self, nd, configuration, iterator_timeout, raw, serial, unplugged):
        self._nd, self._raw, self._serial, self._unplugged = nd, raw, serial, unplugged
        self._timeout, self._kind, self.is_open = iterator_timeout, configuration.type(), True
        self._driver, self._encoder = getattr(nd, self._kind), Encoder(0)
        self.sent = 0
        self.update_configuration(configuration)

    def update_configuration(self, configuration):
        """Through the bytes that the driver's native half would get."""
        data = configuration.serialize()
        self.configuration = self._nd.deserialize_configuration(self.name(), data)

    def name(self):
        return self._nd.Name[self._kind.upper()]

    def serial(self):
        return self._serial or "00051234"

    def properties(self):
        return self._driver.Properties()

    def connection(self):
        return self._nd.Connection.USB_SUPER

    def biases_bounds(self):
        names = [field.name for field in dataclasses.fields(self._driver.BiasesBounds)]
        return self._driver.BiasesBounds(**dict.fromkeys(names, self._driver.Bounds(0, BIAS_LIMIT)))

    def close(self):
        self.is_open = False

    def __iter__(self):
        status = self._nd.status
        for number in range(PACKETS):
            time.sleep(0.01)
            self.sent = number + 1
            lost, now = [0] * (number == OVERFLOW_AT + 1), time.time()
            if number == OVERFLOW_AT:
                continue
            if self._raw:
                ring = status.RawRingStatus(now, 0, 1, False, lost, 0)
                yield status.RawStatus(now, ring), self._bytes(number)
            else:
                ring = status.RingStatus(now, 0, 1, False, 0, 0)
                yield status.Status(now, ring), self._packet(number, lost)
        if self._unplugged:
            raise RuntimeError("Usb(Rusb(NoDevice))")
        while True:
            time.sleep(self._timeout)
            yield status.RawStatus(time.time(), None), None

    def _bytes(self, number):
        events = events_of(number)
        return bytes(self._encoder.encode(events, make_rows(TRIGGER, events.t[-1:], 0, 1)))

    def _packet(self, number, lost):
        events, is_davis = events_of(number), "davis" in self._kind
        t = int(events.t[-1])
        packet = (self._nd.Davis346Packet if is_davis else self._nd.DvxplorerPacket)()
        packet.polarity_events = np.rec.fromarrays(events.columns, dtype=POLARITY)
        packet.polarity_events_overflow_indices = np.array(lost, "u8") if lost else None
        packet.imu_events = np.array([(t, 0, 9.8, 0, 0.1, 0.2, 0.3, 30)], MOTION)
        packet.trigger_events = np.array([(t, 0, 1)], POLARISED if is_davis else RISING)
        if is_davis:
            packet.frames = [frame := self._nd.Frame()]
            frame.start_t, frame.exposure_start_t, frame.exposure_end_t = t - 900, t - 800, t - 400
            frame.t, frame.pixels = t, np.full((260, 346), 1023 * 64, np.uint16)
        return packet


def attach_event_cameras(monkeypatch, unplugged=False):
    """Returns the cameras, in the order in which they get opened."""
    nd, opened = pytest.importorskip("neuromorphic_drivers"), []

    def open_camera(configuration, iterator_timeout=None, raw=False, serial=None):
        opened.append(EventCamera(nd, configuration, iterator_timeout, raw, serial, unplugged))
        return opened[-1]

    monkeypatch.setattr(nd, "open", open_camera)
    return opened


REALSENSE_START_MS = (1 << 32) / 1000 - 150
"""Just before the camera's counter wraps."""


@contextmanager
def software_realsense(monkeypatch):
    """librealsense's own software device: a wall at 1 m, a red picture, and gravity."""
    reason = "needs pyrealsense2 and libusb-1.0-0"
    rs = pytest.importorskip("pyrealsense2", reason=reason, exc_type=ImportError)
    camera = rs.software_device()
    camera.register_info(rs.camera_info.name, "RealSense D435i")
    stereo, colour, motion = map(camera.add_sensor, ("Stereo", "RGB", "Motion"))

    def video(sensor, uid, kind, format, bpp, focal):
        lens, stream = rs.intrinsics(), rs.video_stream()
        lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy = 64, 48, focal, focal, 31, 23
        lens.model = rs.distortion.inverse_brown_conrady
        stream.type, stream.uid, stream.fmt, stream.bpp = kind, uid, format, bpp
        stream.width, stream.height, stream.fps, stream.intrinsics = 64, 48, 30, lens
        return sensor.add_video_stream(stream).as_video_stream_profile()

    def inertial(uid, kind):
        stream = rs.motion_stream()
        stream.type, stream.uid, stream.fps, stream.fmt = kind, uid, 200, rs.format.motion_xyz32f
        return motion.add_motion_stream(stream).as_motion_stream_profile()

    depth = video(stereo, 1, rs.stream.depth, rs.format.z16, 2, 40)
    rgb = video(colour, 2, rs.stream.color, rs.format.rgb8, 3, 60)
    gyro, accel = inertial(3, rs.stream.gyro), inertial(4, rs.stream.accel)
    pose, switch = rs.extrinsics(), rs.option_range()
    pose.rotation, pose.translation = [0, 1, 0, -1, 0, 0, 0, 0, 1], [0.015, 0, 0]
    depth.register_extrinsics_to(rgb, pose)
    switch.min, switch.max, switch.step, switch.default = 0, 1, 1, 1
    stereo.add_option(rs.option.emitter_enabled, switch)
    stereo.add_read_only_option(rs.option.depth_units, 0.00025)
    pictures = [
        (stereo, depth, 2, np.full((48, 64), 4000, np.uint16)),
        (colour, rgb, 3, np.full((48, 64, 3), (200, 0, 0), np.uint8)),
    ]
    stop = threading.Event()

    def stamped(frame, number, profile):
        frame.timestamp = (REALSENSE_START_MS + 5 * number) % ((1 << 32) / 1000)
        frame.domain, frame.frame_number = rs.timestamp_domain.hardware_clock, number
        frame.profile = profile
        return frame

    def stream():
        number = 0
        while not stop.wait(0.005):
            if not motion.get_active_streams():
                continue
            for profile, (x, y, z) in ((gyro, (0.1, 0.2, 0.3)), (accel, (0, -9.8, 0))):
                frame, vector = stamped(rs.software_motion_frame(), number, profile), rs.vector()
                vector.x, vector.y, vector.z = x, y, z
                frame.data = vector
                motion.on_motion_frame(frame)
            for sensor, profile, bpp, pixels in pictures * (number % 6 == 0):
                frame = stamped(rs.software_video_frame(), number, profile)
                frame.bpp, frame.stride, frame.pixels = bpp, 64 * bpp, pixels
                sensor.on_video_frame(frame)
            number += 1

    monkeypatch.setattr("evdata.capture.devices.realsense.cameras", lambda: {"8421": camera})
    (thread := threading.Thread(target=stream)).start()
    try:
        yield stop
    finally:
        stop.set()
        thread.join()


@contextmanager
def network_camera(frames=10**6):
    """Motion JPEG over HTTP on loopback, at 20 frames a second, as IP cameras serve it."""
    jpeg = cv2.imencode(".jpg", np.full((48, 64, 3), (0, 0, 200), np.uint8))[1].tobytes()
    head = f"--cut\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n".encode()

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=cut")
            self.end_headers()
            for _ in range(frames):
                try:
                    self.wfile.write(head + jpeg + b"\r\n")
                except ConnectionError:
                    return
                time.sleep(0.05)

    with HTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://ann:hunter2@127.0.0.1:{server.server_port}/video?token=hunter2"
        finally:
            server.shutdown()
