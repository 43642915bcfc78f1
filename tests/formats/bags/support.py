"""Bags with known content, serialised and written by rosbags, mcap and sqlite3."""

import sqlite3
from collections import defaultdict
from contextlib import closing
from functools import cache

import numpy as np
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from evdata import Events
from evdata.formats.hints import Hints
from evdata.formats.reading import open_source

EPOCH_US = 1_700_000_000_000_000
SUFFIXES = [".bag", ".db3", ".mcap"]

SIZED = "std_msgs/Header header\nuint32 height\nuint32 width\n"
PACKET = SIZED + "uint64 seq\nuint64 time_base\nstring encoding\nbool is_bigendian\nuint8[] events"
DEFINITIONS = {
    "event_camera_msgs/msg/EventPacket": PACKET,
    "event_array_msgs/msg/EventArray": PACKET,
    "tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms",
}
for package in ("dvs_msgs", "prophesee_event_msgs", "dv_ros_msgs"):
    DEFINITIONS[f"{package}/msg/Event"] = "uint16 x\nuint16 y\ntime ts\nbool polarity"
    DEFINITIONS[f"{package}/msg/EventArray"] = f"{SIZED}{package}/Event[] events"


@cache
def typestore(is_ros1):
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    for name, text in DEFINITIONS.items():
        if name not in store.types:
            store.register(get_types_from_msg(text, name))
    return store


class Recorder:
    """Gathers messages, and saves them in the format that the path's suffix names."""

    def __init__(self, path):
        self.path, self.is_ros1 = path, path.suffix == ".bag"
        self.store, self.messages = typestore(self.is_ros1), []

    def new(self, name, *fields):
        return self.store.types[name.replace("/", "/msg/")](*fields)

    def time(self, t):
        return self.new("builtin_interfaces/Time", *divmod(int(t) * 1000, 10**9))

    def header(self, t, frame="camera"):
        return self.new("std_msgs/Header", *[0] * self.is_ros1, self.time(t), frame)

    def vector(self, values):
        return self.new("geometry_msgs/Vector3", *values)

    def pose(self, position, rotation):
        point = self.new("geometry_msgs/Point", *position)
        return self.new(
            "geometry_msgs/Pose", point, self.new("geometry_msgs/Quaternion", *rotation)
        )

    def link(self, t, parent, child, position, rotation):
        rotation = self.new("geometry_msgs/Quaternion", *rotation)
        link = self.new("geometry_msgs/Transform", self.vector(position), rotation)
        return self.new("geometry_msgs/TransformStamped", self.header(t, parent), child, link)

    def add(self, topic, arrival, message):
        serialise = self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr
        data = bytes(serialise(message, message.__msgtype__))
        self.messages.append((topic, message.__msgtype__, int(arrival) * 1000, data))

    def stamped(self, topic, name, t, *fields, arrival=None, frame="camera"):
        arrival = t + 3000 if arrival is None else arrival
        self.add(topic, arrival, self.new(name, self.header(t, frame), *fields))

    def event_arrays(self, topic, events, package="dvs_msgs", step=97, size=None):
        for start in range(0, len(events), step):
            part = events[start : start + step]
            rows = zip(*(column.tolist() for column in part.columns), strict=True)
            items = [self.new(f"{package}/Event", x, y, self.time(t), p) for t, x, y, p in rows]
            fields = *(size or events.size)[::-1], items
            self.stamped(topic, f"{package}/EventArray", part.t[-1], *fields)

    def packet(self, topic, t, encoding, data, base_ns=0, number=0, name=None, size=(320, 240)):
        fields = *size[::-1], number, base_ns, encoding, False, np.frombuffer(data, np.uint8)
        self.stamped(topic, name or "event_camera_msgs/EventPacket", t, *fields)

    def image(self, topic, t, pixels, encoding, padding=0, **options):
        rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
        rows = np.pad(rows, ((0, 0), (0, padding)))
        layout = *pixels.shape[:2], encoding, pixels.dtype.byteorder == ">", rows.shape[1]
        self.stamped(topic, "sensor_msgs/Image", t, *layout, rows.ravel(), **options)

    def compressed(self, topic, t, stated, data):
        self.stamped(topic, "sensor_msgs/CompressedImage", t, stated, np.frombuffer(data, "u1"))

    def imu(self, topic, t, acceleration, turn, **options):
        zeros, rotation = np.zeros(9), self.new("geometry_msgs/Quaternion", 0, 0, 0, 1)
        fields = rotation, zeros, self.vector(turn), zeros, self.vector(acceleration), zeros
        self.stamped(topic, "sensor_msgs/Imu", t, *fields, **options)

    def camera_info(self, topic, frame, size, k, d=(), model="plumb_bob", r=None, p=None):
        r, p = np.eye(3) if r is None else r, np.c_[k, np.zeros(3)] if p is None else p
        matrices = (np.array(matrix, float).ravel() for matrix in (d, k, r, p))
        whole = self.new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        fields = *size[::-1], model, *matrices, 0, 0, whole
        self.stamped(topic, "sensor_msgs/CameraInfo", EPOCH_US, *fields, frame=frame)

    def save(self, compression="none", chunk_bytes=8192, **options):
        write = {".bag": self._ros1, ".db3": self._db3, ".mcap": self._mcap}[self.path.suffix]
        self.path.parent.mkdir(exist_ok=True)
        write(dict.fromkeys(m[:2] for m in self.messages), compression, chunk_bytes, **options)
        return self.path

    def _ros1(self, topics, compression, chunk_bytes):
        writer = Writer(self.path)
        writer.chunk_threshold = chunk_bytes
        if compression != "none":
            writer.set_compression(Writer.CompressionFormat[compression.upper()])
        with writer:
            links = {key: writer.add_connection(*key, typestore=self.store) for key in topics}
            for topic, name, arrival_ns, data in self.messages:
                writer.write(links[topic, name], arrival_ns, data)

    def _mcap(self, topics, compression, chunk_bytes, **options):
        with self.path.open("wb") as file:
            packing = CompressionType[compression.upper()]
            writer = McapWriter(file, chunk_bytes, packing, **options)
            writer.start("ros2")
            for topic, name in topics:
                schema = writer.register_schema(name, "ros2msg", b"")
                topics[topic, name] = writer.register_channel(topic, "cdr", schema)
            for topic, name, arrival_ns, data in self.messages:
                writer.add_message(topics[topic, name], arrival_ns, data, arrival_ns)
            writer.finish()

    def _db3(self, topics, compression, chunk_bytes):
        with closing(sqlite3.connect(self.path)) as database, database:
            self.fill(database)

    def fill(self, database):
        database.executescript(
            "CREATE TABLE topics(id INTEGER PRIMARY KEY, name, type, serialization_format);"
            "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id, timestamp, data);"
            "CREATE INDEX timestamp_idx ON messages (timestamp ASC);"
        )
        keys = list(dict.fromkeys(message[:2] for message in self.messages))
        for number, key in enumerate(keys):
            database.execute("INSERT INTO topics VALUES (?, ?, ?, 'cdr')", (number, *key))
        rows = [(keys.index(message[:2]), *message[2:]) for message in self.messages]
        database.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", rows)


def read_all(path, **hints):
    """The spent source, and each stream's events, rows or list of frames."""
    source, pieces = open_source(path, Hints(**hints)), defaultdict(list)
    for name, payload in source.packets:
        pieces[name].append(payload)
    for name, found in pieces.items():
        if isinstance(found[0], Events):
            pieces[name] = Events.concatenate(found, source.streams[name].size)
        elif isinstance(found[0], np.ndarray):
            pieces[name] = np.concatenate(found)
    return source, dict(pieces)


def noise(seed, shape, dtype="u1"):
    return np.random.default_rng(seed).integers(1, np.iinfo(dtype).max, shape).astype(dtype)
