"""Times reading bags into memory beside the peers, and checks that all give the same data."""

import argparse
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import eventcv
import evt3
import numpy as np
from mcap.reader import make_reader
from rosbags import rosbag1

import evdata
from benchmarks import inputs
from benchmarks.processes import run_process
from benchmarks.tables import print_table
from evdata.core.samples import Frame
from evdata.formats.bags.encoding import Encoder
from evdata.formats.bags.writing import write_mcap, write_ros1
from evdata.formats.hints import Hints
from evdata.formats.reading import open_source
from evdata.formats.source import Source, StreamInfo

TOPIC, PACKET = "/evdata/events", "event_camera_msgs/msg/EventPacket"
PACKET_BYTES = 4096
"""As in the public recordings of the Metavision driver."""
ROS1, ROS2 = Encoder(is_ros2=False).types, Encoder(is_ros2=True).types


def write_events(write: Callable[[Path, Source], None], path: Path, events: evdata.Events) -> Path:
    streams = {"events": StreamInfo("events", events.size)}
    write(path, Source("", "", streams, iter([("events", events)])))
    return path


def write_frames(path: Path, count: int) -> Path:
    pixels = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    frames = (("rgb", Frame(1 + 33_333 * number, pixels)) for number in range(count))
    write_ros1(path, Source("", "", {"rgb": StreamInfo("frames", (640, 480))}, frames))
    return path


def recompress(plain: Path, compression: str) -> Path:
    writer = rosbag1.Writer(plain.with_stem(compression))
    writer.set_compression(writer.CompressionFormat[compression.upper()])
    with rosbag1.Reader(plain) as reader, writer:
        link = writer.add_connection(TOPIC, reader.connections[0].msgtype, typestore=ROS1)
        for _, arrival_ns, data in reader.messages():
            writer.write(link, arrival_ns, data)
    return writer.path


def evt3_packets(raw: Path, size: tuple[int, int], store: Any) -> Iterator[tuple[int, bytes]]:
    words, types = np.frombuffer(raw.read_bytes().partition(b"% end\n")[2], np.uint8), store.types
    serialise = store.serialize_ros1 if store is ROS1 else store.serialize_cdr
    for number, start in enumerate(range(0, len(words), PACKET_BYTES)):
        stamp = types["builtin_interfaces/msg/Time"](1, number)
        header = types["std_msgs/msg/Header"](*[0] * (store is ROS1), stamp, "")
        fields = *size[::-1], number, 0, "evt3", False, words[start : start + PACKET_BYTES]
        yield 10**9 + number, bytes(serialise(types[PACKET](header, *fields), PACKET))


def write_evt3_bags(raw: Path, size: tuple[int, int]) -> tuple[Path, Path]:
    bag, db3 = raw.with_suffix(".bag"), raw.with_suffix(".db3")
    with rosbag1.Writer(bag) as writer:
        link = writer.add_connection(TOPIC, PACKET, typestore=ROS1)
        for arrival_ns, data in evt3_packets(raw, size, ROS1):
            writer.write(link, arrival_ns, data)
    with closing(sqlite3.connect(db3)) as database, database:
        database.executescript(
            "CREATE TABLE topics(id INTEGER PRIMARY KEY, name, type, serialization_format);"
            "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id, timestamp, data);"
        )
        database.execute("INSERT INTO topics VALUES (1, ?, ?, 'cdr')", (TOPIC, PACKET))
        rows = evt3_packets(raw, size, ROS2)
        database.executemany("INSERT INTO messages VALUES (NULL, 1, ?, ?)", rows)
    return bag, db3


def with_eventcv(path: Path) -> Any:
    return eventcv.load(str(path), topic=TOPIC)


def with_evt3(path: Path) -> Any:
    if path.suffix == ".bag":
        with rosbag1.Reader(path) as reader:
            packets = [ROS1.deserialize_ros1(data, PACKET) for _, _, data in reader.messages()]
    else:
        with closing(sqlite3.connect(path)) as database:
            rows = database.execute("SELECT data FROM messages")
            packets = [ROS2.deserialize_cdr(data, PACKET) for (data,) in rows]
    decoder = evt3.Decoder(packets[0].width, packets[0].height)
    return decoder.feed(b"".join(packet.events for packet in packets))


def with_numpy(path: Path) -> Any:
    columns = []
    with path.open("rb") as file:
        for _, _, message in make_reader(file).iter_messages():
            packet = ROS2.deserialize_cdr(message.data, PACKET)
            rows = packet.events.view([("dt", "<u4"), ("x", "<u2"), ("y", "<u2")])
            t = (rows["dt"].astype(np.int64) + packet.time_base) // 1000
            columns.append((t, rows["x"], rows["y"] & 0x7FFF, (rows["y"] >> 15).astype(np.uint8)))
    return [np.concatenate(column) for column in zip(*columns, strict=True)]


def our_frames(path: Path) -> list[Any]:
    return [frame.pixels for _, frame in open_source(path, Hints()).packets]


def rosbags_frames(path: Path) -> list[Any]:
    with rosbag1.Reader(path) as reader:
        images = (ROS1.deserialize_ros1(data, link.msgtype) for link, _, data in reader.messages())
        return [image.data.reshape(image.height, image.width, 3) for image in images]


PEERS: dict[Callable[[Path], Any], tuple[str, Callable[[Any], Any]]] = {
    with_eventcv: ("eventcv", lambda stream: stream.numpy().T[[2, 0, 1, 3]]),
    with_evt3: (
        "rosbags + evt3",
        lambda found: (found.timestamp, found.x, found.y, found.polarity),
    ),
    with_numpy: ("mcap + rosbags + numpy", list),
    rosbags_frames: ("rosbags", list),
}


def compare(title: str, path: Path, peer: Callable[[Path], Any], repeats: int) -> list[str]:
    name, as_columns = PEERS[peer]
    ours = our_frames if peer is rosbags_frames else lambda path: evdata.read_events(path).columns
    is_same = all(map(np.array_equal, ours(path), as_columns(peer(path))))
    seconds = [[_timed(partial(read, path)) for read in (ours, peer)] for _ in range(repeats)]
    our_s, their_s = np.min(seconds, axis=0)
    times = f"{our_s * 1e3:.0f} ms", name, f"{their_s * 1e3:.0f} ms", f"{their_s / our_s:.1f}x"
    return [title, *times, "yes" if is_same else "NO"]


def _timed(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=float, default=2e7, help="events in each input")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seed = next(iter(inputs.seeds(folder).values()))
        inputs.write_long(raw := folder / "evt3.raw", seed, int(options.events))
        events, frames = evdata.read_events(raw), int(options.events // 100_000)
        plain = write_events(write_ros1, folder / "plain.bag", events)
        short = write_events(write_ros1, folder / "short.bag", events[: len(events) // 20])
        evt3_bag, evt3_db3 = write_evt3_bags(raw, events.size)
        cases = [
            ("ROS 1, dvs_msgs", plain, with_eventcv),
            ("ROS 1, dvs_msgs, lz4", recompress(plain, "lz4"), with_eventcv),
            ("ROS 1, dvs_msgs, bz2, a twentieth as long", recompress(short, "bz2"), with_eventcv),
            ("ROS 1, evt3", evt3_bag, with_evt3),
            ("db3, evt3", evt3_db3, with_evt3),
            ("MCAP, mono, zstd", write_events(write_mcap, folder / "a.mcap", events), with_numpy),
            (f"ROS 1, {frames} VGA images", write_frames(folder / "i.bag", frames), rosbags_frames),
        ]
        rows = [compare(*case, options.repeats) for case in cases]
        _, peak_mb = run_process("-m", "evdata", "ingest", folder / "dataset", "take", plain)
    header = ["Bag", "evdata", "Peer", "Its time", "Speed-up", "Same data"]
    print_table(f"Reading {len(events) / 1e6:.0f} M events from a bag", header, rows)
    print(f"\n`evdata ingest` of the first peaks at {peak_mb:.0f} MB.")


if __name__ == "__main__":
    main()
