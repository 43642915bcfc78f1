"""Event topics. Packets are gathered and decoded together, since drivers send many small ones."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np

from evdata.core.events import Events, check_size
from evdata.core.model import Size
from evdata.core.samples import TRIGGER, Kind
from evdata.core.words import counted
from evdata.formats.bags import event_codecs
from evdata.formats.bags.container import Message
from evdata.formats.bags.fields import Fields, UnsupportedError
from evdata.formats.bags.topic_reader import Piece, TopicError, TopicReader
from evdata.formats.hints import Hints
from evdata.formats.prophesee import evt2, evt3
from evdata.formats.source import UNKNOWN_SIZE, StreamInfo, times_of

ARRAY_TYPES = ("dvs_msgs/EventArray", "prophesee_event_msgs/EventArray", "dv_ros_msgs/EventArray")
PACKET_TYPES = ("event_camera_msgs/EventPacket", "event_array_msgs/EventArray")

_BATCH_BYTES = 1 << 20
_MAX_PADDING = 7
_WORD_DECODERS = {"evt2": evt2.decoder, "evt3": evt3.decoder}
_WORD_BYTES = {"evt2": 1, "evt3": 1, "mono": 8, "trigger": 8, "libcaer": 8, "libcaer_cmp": 2}


class _EventReader(TopicReader):
    def __init__(self, head: list[Message], hints: Hints) -> None:
        super().__init__(head, hints)
        fields = Fields(head[0])
        if not fields.header()[0] and head[0].arrival_ns >= 1000:
            self._note(f"{self.topic.name} has zero header stamps; its events keep their own times")
        stated: Size = fields.numbers("I", 2)[::-1]
        size = hints.size or (check_size(stated) if all(stated) else None)
        self.streams["events"] = StreamInfo("events", size)
        self._size = size or UNKNOWN_SIZE
        self._held: list[Any] = []
        self._held_bytes = 0

    def finish(self) -> Iterable[Piece]:
        return self._release()

    def _hold(self, *pieces: Any) -> Iterable[Piece]:
        self._held += pieces
        self._held_bytes += sum(map(len, pieces))
        return self._release() if self._held_bytes >= _BATCH_BYTES else ()

    def _release(self) -> list[Piece]:
        held, self._held, self._held_bytes = self._held, [], 0
        return list(self._decode(held[0] if len(held) == 1 else b"".join(held)))

    @abstractmethod
    def _decode(self, data: Any) -> Iterator[Piece]: ...


class EventArrayReader(_EventReader):
    """Each event has a ROS time of its own, so the header's is not needed."""

    def __init__(self, head: list[Message], hints: Hints) -> None:
        super().__init__(head, hints)
        self.timing = "stamps"
        is_cdr = self.topic.serialisation == "cdr"
        self._layout = event_codecs.CDR_EVENT if is_cdr else event_codecs.ROS1_EVENT

    def read(self, message: Message) -> Iterable[Piece]:
        return self._hold(*self._rows(message))

    def _rows(self, message: Message) -> tuple[Any, ...]:
        fields = Fields(message)
        fields.header()
        count = fields.numbers("I", 3)[2]
        pieces: tuple[Any, ...]
        if fields.is_cdr and count:
            # CDR aligns each field, not each event, so only the first has no gap after its y.
            pieces = fields.take(4), b"\0\0", fields.take(16 * count - 7), b"\0"
        else:
            pieces = (fields.take(count * event_codecs.ROS1_EVENT.itemsize),)
        if fields.remaining > _MAX_PADDING:
            raise UnsupportedError("its events have other fields than x, y, ts and polarity")
        return pieces

    def _stamp_ns(self, message: Message) -> int:
        layout = event_codecs.CDR_EVENT if Fields(message).is_cdr else event_codecs.ROS1_EVENT
        last = np.frombuffer(b"".join(self._rows(message)), layout)[-1:].tolist()
        if not last:
            return super()._stamp_ns(message)
        _, _, seconds, nanoseconds, _ = last[0]
        return seconds * 10**9 + nanoseconds

    def _decode(self, data: Any) -> Iterator[Piece]:
        if len(events := event_codecs.event_array(data, self._layout, self._size)):
            ends = events.t[[0, -1]].tolist()
            if self.clock.latest_us is None:
                self.clock.latest_us = ends[0]
            if [self.clock.unwrap(t) for t in ends] != ends:
                events.t = self.clock.unwrap(events.t)
            self.clock.latest_us = int(events.t[-1])
            yield "events", events


class _Packet(NamedTuple):
    stamp_ns: int
    number: int
    base_ns: int
    encoding: str
    data: memoryview


class EventPacketReader(_EventReader):
    """`event_camera_msgs`, whose packets hold a sensor's own encoding."""

    def __init__(self, head: list[Message], hints: Hints) -> None:
        super().__init__(head, hints)
        first = _packet(head[0])
        self._encoding, self._number = first.encoding, first.number - 1
        if self._encoding not in _WORD_BYTES:
            raise UnsupportedError(f"its events are encoded as {self._encoding[:20]!r}")
        make = _WORD_DECODERS.get(self._encoding)
        self._words = make(self._size) if make else None
        codecs: dict[str, Callable[..., Events]] = {
            "libcaer": event_codecs.libcaer,
            "libcaer_cmp": event_codecs.LibcaerCompressed(),
        }
        self._codec = codecs.get(self._encoding, event_codecs.mono)
        if self._words or self._encoding == "trigger":
            self.streams["triggers"] = StreamInfo("triggers")
        if self._encoding == "trigger":
            del self.streams["events"]
        # The libcaer driver moves its time bases onto ROS time. Others may leave the sensor's.
        on_ros_time = "libcaer" in self._encoding or first.base_ns == first.stamp_ns
        self.timing = "stamps" if on_ros_time and not self._words else "sensor"
        self._packets: list[tuple[int, int]] = []
        self._batch_host_us = 0
        self._offsets_us: list[int] = []
        self._lost = 0

    def read(self, message: Message) -> Iterable[Piece]:
        stamp_ns, number, base_ns, encoding, data = _packet(message)
        if encoding != self._encoding:
            raise TopicError(f"its encoding changes from {self._encoding} to {encoding[:20]!r}")
        if len(data) % _WORD_BYTES[encoding]:
            raise EOFError
        self._lost += max(number - self._number - 1, 0)
        self._number = number
        if not self._held_bytes:
            self._batch_host_us = (stamp_ns if self.is_stamped else message.arrival_ns) // 1000
        self._packets.append((self._held_bytes + len(data), base_ns))
        return self._hold(data)

    def finish(self) -> Iterable[Piece]:
        yield from self._release()
        if self.timing == "sensor" and self._offsets_us:
            for info in self.streams.values():
                info.host_offset_us = (info.host_offset_us or 0) + median_low(self._offsets_us)
        if self._lost:
            self._note(
                f"{self.topic.name}: {counted(self._lost, 'packet')} never reached the recorder"
            )
        if self._words:
            self.streams["events"].reject(int(self._words.state["untimed_events"]))
            self.skipped["undefined words"] += int(self._words.state["undefined_words"])

    def _decode(self, data: Any) -> Iterator[Piece]:
        pieces = [(kind, payload) for kind, payload in self._payloads(data) if len(payload)]
        if pieces and self._batch_host_us:
            first_us = min(times_of(payload)[0] for _, payload in pieces)
            self._offsets_us.append(self._batch_host_us - int(first_us))
        return iter(pieces)

    def _payloads(self, data: Any) -> Iterator[tuple[Kind, Any]]:
        packets, self._packets = self._packets, []
        if self._words:
            for events, triggers in self._words.feed(data):
                yield from (("events", events), ("triggers", triggers))
            return
        ends, bases_ns = np.array(packets, np.int64).reshape(-1, 2).T.copy()
        events = self._codec(data, ends, bases_ns, self._size)
        if self._encoding != "trigger":
            yield "events", events
            return
        triggers = np.empty(len(events), TRIGGER)
        triggers["t"], triggers["channel"], triggers["value"] = events.t, events.y, events.p
        yield "triggers", triggers


def _packet(message: Message) -> _Packet:
    fields = Fields(message)
    stamp_ns, _ = fields.header()
    fields.numbers("I", 2)
    number, base_ns = fields.numbers("q", 2)
    encoding = fields.text()
    if fields.take(1)[0]:
        raise UnsupportedError("its events are big-endian")
    return _Packet(stamp_ns, number, base_ns, encoding, fields.blob())
