"""Writes all the streams of a source, and its rig, as a ROS 1 bag or a ROS 2 MCAP file."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from mcap.writer import Writer as McapWriter
from rosbags.rosbag1 import Writer as Ros1Writer

from evdata.core import progress
from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.samples import ROW_TYPES, Frame, Rows
from evdata.formats.bags.encoding import Encoded, Encoder
from evdata.formats.source import EncodedVideo, Source, times_of
from evdata.formats.video import decoded

_LEAVES = {"frames": "image_raw", "depth": "image_raw"}
_LAST_US = (1 << 31) * 10**6
_LATCHED_TOPICS = ("/tf_static", "/camera_info")
# Keep the last message for late subscribers (durability 1), and set no deadline or lifespan.
_LATCHED_QOS = (
    "- {history: 1, depth: 1, reliability: 1, durability: 1, deadline: {sec: 0, nsec: 0}, "
    "lifespan: {sec: 0, nsec: 0}, liveliness: 1, liveliness_lease_duration: {sec: 0, nsec: 0}, "
    "avoid_ros_namespace_conventions: false}"
)

Piece = Events | Frame | Rows


def write_ros1(path: Path, source: Source) -> None:
    encoder = Encoder(is_ros2=False)
    path.unlink(missing_ok=True)
    with Ros1Writer(path) as writer:

        @cache
        def connection(topic: str, type_name: str) -> Any:
            latching = 1 if topic.endswith(_LATCHED_TOPICS) else None
            return writer.add_connection(
                topic, type_name, typestore=encoder.types, latching=latching
            )

        for topic, (t, type_name, data) in _messages(source, encoder):
            # ROS 1 drops a message that arrived at time zero.
            writer.write(connection(topic, type_name), max(t * 1000, 1), data)


def write_mcap(path: Path, source: Source) -> None:
    encoder = Encoder(is_ros2=True)
    with path.open("wb") as file:
        writer = McapWriter(file)
        writer.start(profile="ros2", library="evdata")

        @cache
        def schema(type_name: str) -> int:
            text, _ = encoder.types.generate_msgdef(type_name, ros_version=2)
            return writer.register_schema(type_name, "ros2msg", text.encode())

        @cache
        def channel(topic: str, type_name: str) -> int:
            qos = {"offered_qos_profiles": _LATCHED_QOS if topic.endswith(_LATCHED_TOPICS) else ""}
            return writer.register_channel(topic, "cdr", schema(type_name), qos)

        for topic, (t, type_name, data) in _messages(source, encoder):
            writer.add_message(channel(topic, type_name), t * 1000, data, t * 1000)
        writer.finish()


def _messages(source: Source, encoder: Encoder) -> Iterator[tuple[str, Encoded]]:
    topics, shift_us, is_first = _topics(source), 0, True
    for name, piece in _pieces(source):
        times = times_of(piece)
        first, last = int(times.min()), int(times.max())
        if is_first:
            shift_us = _shift_us(first, source)
        if first + shift_us < 0 or last + shift_us >= _LAST_US:
            raise FormatError(
                f"{name} has times from {first} to {last} us, and a ROS bag holds times from 0 to "
                "the year 2038; leave the stream out"
            )
        if is_first:
            yield from _calibration(source, topics, encoder, first + shift_us)
            is_first = False
        info = source.streams[name]
        if isinstance(piece, Events):
            moved = Events.unchecked(
                piece.t + shift_us, *piece.columns[1:], info.size or piece.size
            )
            messages = encoder.events(name, moved)
        elif isinstance(piece, Frame):
            messages = iter([encoder.image(name, first + shift_us, piece.pixels, info.depth_scale)])
        else:
            rows = piece.copy()
            rows["t"] += shift_us
            messages = encoder.rows(name, info.kind, rows)
        yield from ((topics[name], message) for message in messages)
    if is_first:
        raise FormatError("there is no data to write")


def _pieces(source: Source) -> Iterator[tuple[str, Piece]]:
    for name, payload in source.packets:
        if isinstance(payload, EncodedVideo):
            yield from ((name, frame) for frame in decoded(payload))
        elif len(payload):
            yield name, payload


def _shift_us(first_us: int, source: Source) -> int:
    """ROS has no negative times, which a camera that started before the event camera has."""
    if first_us >= 0:
        return 0
    seconds = 1 - first_us // 10**6
    source.notes.append(note := f"all times are {seconds} s later, since ROS has none below zero")
    progress.say(note)
    return seconds * 10**6


def _calibration(
    source: Source, topics: dict[str, str], encoder: Encoder, t: int
) -> Iterator[tuple[str, Encoded]]:
    if not source.rig:
        return
    rig = source.rig.renamed({name: name for name in topics})
    lenses = {topics[name].rpartition("/")[0]: name for name in rig.cameras}
    for namespace, name in lenses.items():
        try:
            yield f"{namespace}/camera_info", encoder.camera_info(name, t, rig[name])
        except FormatError:
            source.notes.append(
                note := f"ROS has no lens model for {name}, so it has no camera info"
            )
            progress.say(note)
    if rig.camera_from_rig:
        yield "/tf_static", encoder.transforms(t, rig)


def _topics(source: Source) -> dict[str, str]:
    """`left.events` becomes `/evdata/left/events`, and `rgb` becomes `/evdata/rgb/image_raw`."""
    topics: dict[str, str] = {}
    for name, info in source.streams.items():
        # Frames that share an event camera's pixels go beside its events, as a DAVIS's do.
        twins = (
            other
            for other, events in source.streams.items()
            if (info.kind, events.kind) == ("frames", "events")
            and (events.lens, events.size, events.clock) == (info.lens, info.size, info.clock)
        )
        namespace = _namespace(next(twins, name))
        if info.kind == "depth" and "depth" not in name:
            namespace.append("depth")
        leaf = _LEAVES.get(info.kind, info.kind)
        while (topic := "/".join(["/evdata", *namespace, leaf])) in topics.values():
            namespace.append("other")
        topics[name] = topic
    return topics


def _namespace(stream: str) -> list[str]:
    """ROS names have ASCII letters, digits and single underscores, and start with a letter."""
    parts = [re.sub(r"[\W_]+", "_", part, flags=re.ASCII) for part in stream.split(".")]
    if parts[-1] == "events" or parts[-1] in ROW_TYPES:
        parts.pop()
    return [part if part[:1].isalpha() else f"n{part}" for part in parts]
