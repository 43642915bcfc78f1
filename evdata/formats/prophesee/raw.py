"""Prophesee RAW: a text header, then EVT2, EVT2.1 or EVT3 words."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.model import Size
from evdata.core.samples import TRIGGER, Rows
from evdata.core.threads import thread_count
from evdata.formats.blocks import BLOCK_BYTES, read_records
from evdata.formats.hints import Hints
from evdata.formats.prophesee import evt2, evt3
from evdata.formats.prophesee.evt3_encoder import Encoder
from evdata.formats.prophesee.header import format_header, geometry, read_header, time_offset
from evdata.formats.prophesee.word_decoder import WordDecoder
from evdata.formats.source import UNKNOWN_SIZE, Packet, Source, StreamInfo

_ENCODINGS = {"EVT2": evt2.EVT2, "EVT21": evt2.EVT21, "EVT3": evt3.EVT3}
_VERSIONS = {"2.0": "EVT2", "2.1": "EVT21", "3.0": "EVT3"}
_LATEST_START_US = 1 << 32
"""EVT3 reaches a time only by ticking up to it, so later starts go in the header instead."""


def open_raw(path: Path, hints: Hints, read_bytes: int = BLOCK_BYTES) -> Source:
    header, start = read_header(path)
    name = header.get("format", "").split(";")[0] or _VERSIONS.get(header.get("evt", ""))
    if name not in _ENCODINGS:
        raise FormatError(
            f"{path} is RAW in {name or 'an unstated encoding'}; evdata reads EVT2, EVT2.1 and EVT3"
        )
    is_legacy = name == "EVT21" and header.get("endianness") == "legacy"
    encoding = evt2.EVT21_LEGACY if is_legacy else _ENCODINGS[name]
    events = StreamInfo("events", hints.size or geometry(header))
    source = Source(
        f"RAW {name}", "prophesee", {"events": events, "triggers": StreamInfo("triggers")}
    )
    decoder = WordDecoder(encoding, events.size or UNKNOWN_SIZE, time_offset(header))

    def packets() -> Iterator[Packet]:
        words = read_records(path, start, encoding.word_type, source, read_bytes)
        # Compressing takes three times as long as decoding, and leaves few cores to spare.
        side_by_side = thread_count() >= (2 if source.wanted else 4)
        for block, triggers in decoder.feed_all(words, side_by_side):
            yield "events", block
            if len(triggers):
                yield "triggers", triggers
        events.reject(int(decoder.state["untimed_events"]))
        source.skip("undefined words", int(decoder.state["undefined_words"]))

    source.packets = packets()
    return source


def write_raw(path: Path, blocks: Iterable[Events], size: Size) -> None:
    """Write time-ordered events as EVT3."""
    write_evt3(path, Source.of_events(blocks, size))


def write_evt3(path: Path, source: Source) -> None:
    encoder = None
    with path.open("wb") as file:
        for events, triggers in _with_triggers(source):
            if encoder is None:
                start = int(np.r_[events.t[:1], triggers["t"][:1]].min())
                offset = 0 if 0 <= start < _LATEST_START_US else start - start % evt3.WRAP_US
                encoder, (width, height) = Encoder(offset), events.size
                header = {
                    "evt": "3.0",
                    "format": f"EVT3;height={height};width={width}",
                    "geometry": f"{width}x{height}",
                }
                file.write(format_header(header, offset) + b"% end\n")
            file.write(encoder.encode(events, triggers))
    if encoder is None:
        raise FormatError("there are no events to write")


def _with_triggers(source: Source) -> Iterator[tuple[Events, Rows]]:
    """Each block of events, with the triggers that come before the next block."""
    camera, wire = source.first("events"), source.first("triggers")
    held, triggers = None, np.empty(0, TRIGGER)
    for name, payload in source.packets:
        if name == wire and isinstance(payload, np.ndarray):
            triggers = np.concatenate([triggers, payload])
            triggers = triggers[np.argsort(triggers["t"], kind="stable")]
        elif name == camera and isinstance(payload, Events) and len(payload):
            if held is not None:
                due = triggers["t"] < payload.t[0]
                yield held, triggers[due]
                triggers = triggers[~due]
            held = payload
    if held is not None:
        yield held, triggers
