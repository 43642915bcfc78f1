"""Opens a bag as a source: chooses its topics, and gives them names, clocks and a rig."""

from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import get_args

import numpy as np

from evdata.core import progress
from evdata.core.errors import FormatError, not_found
from evdata.core.events import MAX_SENSOR_SIDE
from evdata.core.lazy import load
from evdata.core.samples import CAMERA_KINDS, Kind
from evdata.formats.bags import events, motion, naming
from evdata.formats.bags.calibration import as_rig, read_cameras
from evdata.formats.bags.container import DAMAGE, Bag, Message
from evdata.formats.bags.db3 import Db3Bag
from evdata.formats.bags.fields import why_unread
from evdata.formats.bags.folder import FolderBag
from evdata.formats.bags.mcap_file import McapBag
from evdata.formats.bags.realsense import RealSenseBag, is_realsense
from evdata.formats.bags.ros1 import MAGIC, Ros1Bag
from evdata.formats.bags.topic_reader import DeviceClock, TopicError, TopicReader
from evdata.formats.hints import Hints
from evdata.formats.source import Packet, Source

MAX_TOPICS = 256

# Named by strings, so that a bag of events does not wait for OpenCV to load.
_READERS = {
    **dict.fromkeys(events.ARRAY_TYPES, "events:EventArrayReader"),
    **dict.fromkeys(events.PACKET_TYPES, "events:EventPacketReader"),
    **dict.fromkeys(motion.TYPES, "motion:MotionReader"),
    **dict.fromkeys(["sensor_msgs/Image", "sensor_msgs/CompressedImage"], "images:ImageReader"),
}
_HEAD_MESSAGES = 4
_MAX_LAG_US = 10_000_000
_YEAR_2001_US = 10**15

Names = dict[tuple[str, Kind], str]
"""Stream names, by topic and kind."""


def open_ros1(path: Path, hints: Hints) -> Source:
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise FormatError(f"{path} is not a version 2.0 bag; convert it with `rosbag fix`")
    return _open("ROS 1 bag", Ros1Bag(path), hints)


def open_mcap(path: Path, hints: Hints) -> Source:
    return _open("MCAP", McapBag(path), hints)


def open_db3(path: Path, hints: Hints) -> Source:
    return _open("ROS 2 db3", Db3Bag(path), hints)


def open_folder(path: Path, hints: Hints) -> Source:
    return _open("ROS 2 bag folder", FolderBag(path), hints)


def _open(format_name: str, bag: Bag, hints: Hints) -> Source:
    source = Source(format_name, "ros", {})
    if is_realsense(bag):
        bag, source = RealSenseBag(bag), Source(f"RealSense {format_name}", "realsense", {})
    readers: dict[str, TopicReader] = {}
    for topic, head in bag.first_messages(_choose_topics(bag, hints), _HEAD_MESSAGES).items():
        try:
            readers[topic] = _reader(head, hints)
        except DAMAGE as error:
            source.notes.append(f"{topic} is not read: {why_unread(error)}")
    if not readers:
        held = [f"{t.name} ({t.type})" for t in bag.topics.values() if t.count][:8]
        reason = (
            "; ".join(source.notes[:3]) or bag.cut_short or f"it has {', '.join(held) or 'none'}"
        )
        raise FormatError(f"{bag.path} has no topic that evdata reads: {' '.join(reason.split())}")
    names = _name_streams(readers, source)
    _set_clocks(readers, source)
    used = readers.keys() | _set_rig(bag, names, source)
    source.skipped = {n: t.count for n, t in bag.topics.items() if t.count and n not in used}
    source.cut_short = bag.cut_short
    source.packets = _packets(bag, readers, names, source)
    return source


def _choose_topics(bag: Bag, hints: Hints) -> set[str]:
    counts = {name: topic.count for name, topic in bag.topics.items() if topic.count}
    chosen = set() if hints.topics else set(counts)
    for pattern in hints.topics:
        if not (found := {n for n in counts if fnmatchcase(n.lstrip("/"), pattern.lstrip("/"))}):
            raise not_found("topic", pattern, counts, str(bag.path))
        chosen |= found
    chosen = {name for name in chosen if bag.topics[name].type in _READERS}
    if len(chosen) > MAX_TOPICS:
        raise FormatError(f"{bag.path} has over {MAX_TOPICS} sensor topics; choose with --topics")
    # `rosbag record -a` stores each image twice: raw, and through a compressing transport.
    return {
        name
        for name in chosen
        if not (
            bag.topics[name].type == "sensor_msgs/CompressedImage"
            and (raw := name.rpartition("/")[0]) in chosen
            and counts[raw] >= 0.9 * counts[name]
        )
    }


def _reader(head: list[Message], hints: Hints) -> TopicReader:
    """A damaged first message does not cost the topic."""
    try:
        return load(f"{__package__}.{_READERS[head[0].topic.type]}")(head, hints)
    except DAMAGE:
        if len(head) == 1:
            raise
        return _reader(head[1:], hints)


def _name_streams(readers: dict[str, TopicReader], source: Source) -> Names:
    names: Names = {}
    for kind in get_args(Kind):
        topics = [topic for topic, reader in readers.items() if kind in reader.streams]
        prefixes = [f"{p}." for p in naming.prefixes(topics)] if topics[1:] else [""] * len(topics)
        for topic, prefix in zip(topics, prefixes, strict=True):
            name = names[topic, kind] = prefix + ("rgb" if kind == "frames" else kind)
            source.streams[name] = readers[topic].streams[kind]
            if kind in CAMERA_KINDS:
                source.streams[name].lens = naming.lens_of(topic)
    return names


def _set_clocks(readers: dict[str, TopicReader], source: Source) -> None:
    """Stamps count as the host's time, unless they are far from the times of arrival."""
    lags = [reader.lag_us for reader in readers.values()]
    starts = [reader.first_stamp_us for reader in readers.values()]
    # A bag that was recorded again, or written by a script, has old dates that still agree.
    is_copy = min(starts) > _YEAR_2001_US and min(np.ptp(lags), np.ptp(starts)) < _MAX_LAG_US
    devices: dict[str, tuple[DeviceClock, int]] = {}
    for topic, reader in readers.items():
        offset_us = 0 if is_copy or abs(reader.lag_us) < _MAX_LAG_US else reader.lag_us
        word = naming.lens_of(topic) if reader.timing == "sensor" else naming.device_of(topic)
        if reader.timing != "stamps" or offset_us:
            word += f"-{reader.timing}"
        reader.clock, shared_us = devices.setdefault(word, (DeviceClock(), offset_us))
        for info in reader.streams.values():
            info.clock = word
            info.host_offset_us = offset_us if reader.timing == "sensor" else shared_us
    if topics := [topic for topic, reader in readers.items() if reader.timing == "arrival"]:
        source.notes.append(
            f"timed by arrival at the recorder, for want of header stamps: {', '.join(topics)}"
        )


def _set_rig(bag: Bag, names: Names, source: Source) -> set[str]:
    """Returns the topics that it drew on."""
    topics = {name: topic for (topic, kind), name in names.items() if kind in CAMERA_KINDS}
    if isinstance(bag, RealSenseBag):
        placed, used = bag.cameras(topics, source.notes), set[str]()
    else:
        placed, used = read_cameras(bag, topics, source.notes)
    for name, (camera, _, _) in list(placed.items()):
        info = source.streams[name]
        if not info.size and all(0 < side <= MAX_SENSOR_SIDE for side in camera.size):
            info.size = camera.size
        if camera.size != info.size:
            source.notes.append(f"the camera info of {topics[name]} is for another image size")
            del placed[name]
    source.rig = as_rig(placed)
    return used


def _packets(
    bag: Bag, readers: dict[str, TopicReader], names: Names, source: Source
) -> Iterator[Packet]:
    wanted = {topic for (topic, _), name in names.items() if source.wants(name)}
    readers = {topic: reader for topic, reader in readers.items() if topic in wanted}
    total = sum(bag.topics[topic].count for topic in readers)
    skipped, has_damage = Counter(source.skipped), False
    for message in progress.track(bag.messages(readers.keys()), bag.path.name, total):
        topic = message.topic.name
        try:
            pieces = readers[topic].read(message)
        except TopicError as error:
            raise FormatError(
                f"{bag.path}: {topic} cannot be one stream, as {error}; split the bag there, or "
                "leave the topic out with --topics"
            ) from None
        except DAMAGE:
            skipped[f"damaged messages on {topic}"] += 1
            has_damage = True
            continue
        for kind, payload in pieces:
            yield names[topic, kind], payload
    for topic, reader in readers.items():
        yield from ((names[topic, kind], payload) for kind, payload in reader.finish())
        skipped += reader.skipped
        source.notes += reader.notes
    source.skipped = dict(skipped)
    source.cut_short = bag.cut_short or ("some messages are damaged" if has_damage else None)
