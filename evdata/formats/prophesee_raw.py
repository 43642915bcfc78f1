"""Prophesee RAW: a text header of `% key value` lines, then EVT2 or EVT3 words."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from evdata.core import progress
from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.model import Size
from evdata.formats import evt2, evt3
from evdata.formats.hints import Hints
from evdata.formats.source import UNKNOWN_SIZE, Packet, Source, StreamInfo
from evdata.formats.word_decoder import WordDecoder

_DECODERS = {"EVT2": evt2.decoder, "EVT3": evt3.decoder}
_VERSIONS = {"2.0": "EVT2", "2.1": "EVT21", "3.0": "EVT3"}
_READ_BYTES = 1 << 21
_MAX_HEADER_BYTES = 1 << 16

# Cameras often write no `% end`, and the first payload byte can be `%`, so a header line has to
# look like text all the way to its newline.
_HEADER_LINE = re.compile(rb"% +([A-Za-z][\w.:-]+)[ \t]*([^\x00-\x1f]*)\r?\n")

# Old headers name the camera instead of its geometry. The ids are OpenEB's.
_SENSORS: dict[Size, tuple[str, set[int]]] = {
    (640, 480): ("gen3", {0x15, 0x1D, 0x21, 0x22, 0x23, 0x28, 0x29}),
    (1280, 720): ("gen4|imx636|imx646", {0x1E, 0x1F, 0x20, 0x27, 0x2E, 0x30, 0x31, 0x32, 0x3A}),
    (320, 320): ("genx320", {0x3B, 0x40}),
}


def open_raw(path: Path, hints: Hints, read_bytes: int = _READ_BYTES) -> Source:
    header, payload_start = _read_header(path)
    encoding = header.get("format", "").split(";")[0] or _VERSIONS.get(header.get("evt", ""))
    if encoding not in _DECODERS:
        raise FormatError(
            f"{path} is RAW in {encoding or 'an unstated encoding'}; evdata reads EVT2 and EVT3"
        )
    size = hints.size or _geometry(header)
    streams = {"events": StreamInfo("events", size), "triggers": StreamInfo("triggers")}
    source = Source(f"RAW {encoding}", "prophesee", streams)
    decoder = _DECODERS[encoding](size or UNKNOWN_SIZE)
    source.packets = _packets(_blocks(path, payload_start, read_bytes), decoder, source)
    return source


def write_raw(path: Path, blocks: Iterable[Events], size: Size) -> None:
    """Write time-ordered events as EVT3."""
    width, height = size
    encoder = evt3.Encoder()
    with path.open("wb") as file:
        file.write(
            f"% evt 3.0\n% format EVT3;height={height};width={width}\n"
            f"% geometry {width}x{height}\n% end\n".encode()
        )
        for block in blocks:
            file.write(encoder.encode(block))


def _read_header(path: Path) -> tuple[dict[str, str], int]:
    with path.open("rb") as file:
        head = file.read(_MAX_HEADER_BYTES)
    header: dict[str, str] = {}
    position = 0
    while "end" not in header and (line := _HEADER_LINE.match(head, position)):
        header[line[1].decode().lower()] = line[2].decode("latin-1").strip()
        position = line.end()
    return header, position


def _geometry(header: dict[str, str]) -> Size | None:
    stated = header | dict(re.findall(r";(\w+)=([^;]*)", header.get("format", "")))
    for text in (f"{stated.get('width')}x{stated.get('height')}", header.get("geometry", "")):
        if match := re.fullmatch(r"([0-9]{1,9})x([0-9]{1,9})", text):
            return int(match[1]), int(match[2])
    for size, (plugins, system_ids) in _SENSORS.items():
        if re.search(plugins, header.get("plugin_name", "")):
            return size
        if header.get("system_id", "") in map(str, system_ids):
            return size
    return None


def _blocks(path: Path, start: int, read_bytes: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        for _ in progress.track(range(start, path.stat().st_size, read_bytes), path.name):
            yield file.read(read_bytes)


def _packets(blocks: Iterator[bytes], decoder: WordDecoder, source: Source) -> Iterator[Packet]:
    for block in blocks:
        for events, triggers in decoder.feed(block):
            yield "events", events
            if len(triggers):
                yield "triggers", triggers
    source.streams["events"].read += int(decoder.state["untimed_events"])
    source.streams["events"].rejected += int(decoder.state["untimed_events"])
    if decoder.state["undefined_words"]:
        source.skipped["undefined words"] = int(decoder.state["undefined_words"])
    if decoder.leftover:
        source.cut_short = "it ends in the middle of a word"
