"""Writes the files that `aedat4` reads, with the index that iniVation's tools seek by."""

import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import lz4.frame
import numpy as np
from flatbuffers import Builder

from evdata.core.events import Events
from evdata.core.samples import Frame, Rows
from evdata.formats.inivation import common
from evdata.formats.inivation.aedat4 import MAGIC, STREAMS
from evdata.formats.inivation.aedat4_payloads import EVENT, TRIGGERS
from evdata.formats.source import Payload, Source, StreamInfo, times_of

_LZ4 = 1
_PACKET_EVENTS = 1 << 16
_IDENTIFIERS = {kind: identifier for identifier, (_, kind) in STREAMS.items()}

_Entry = tuple[int, int, int, int, int, int]
"""A packet's position, stream, bytes, count, and first and last time."""


def write_aedat4(path: Path, source: Source) -> None:
    streams = {n: source.streams[n] for kind in _IDENTIFIERS if (n := source.first(kind))}
    numbers, index = {name: number for number, name in enumerate(streams)}, list[_Entry]()
    with path.open("wb") as file:
        file.write(MAGIC + _header(streams, -1))
        for name, payload in source.packets:
            for piece, times in _pieces(payload) if name in streams else ():
                kind = streams[name].kind
                body = _finished(_BUILDERS[kind], piece, _IDENTIFIERS[kind])
                file.write(struct.pack("<ii", numbers[name], len(body)))
                index.append(
                    (file.tell(), numbers[name], len(body), len(times), times[0], times[-1])
                )
                file.write(body)
        end = file.tell()
        file.write(_finished(_index, index, "FTAB"))
        file.seek(len(MAGIC))
        file.write(_header(streams, end))


def _pieces(payload: Payload) -> list[tuple[Any, Any]]:
    if isinstance(payload, Frame):
        return [(payload, [payload.t])]
    assert isinstance(payload, Events | np.ndarray)
    times = times_of(payload)
    cuts = (slice(at, at + _PACKET_EVENTS) for at in range(0, len(times), _PACKET_EVENTS))
    return [(payload[cut], times[cut]) for cut in cuts]


def _header(streams: dict[str, StreamInfo], index_at: int) -> bytes:
    def node(parent: Any, name: str, **attributes: str | int) -> Any:
        child = ElementTree.SubElement(
            parent, "node", name=name, path=f"{parent.get('path', '/')}{name}/"
        )
        for key, value in attributes.items():
            kind = "int" if isinstance(value, int) else "string"
            ElementTree.SubElement(child, "attr", key=key, type=kind).text = str(value)
        return child

    root = ElementTree.Element("dv", version="2.0")
    outputs = node(root, "outInfo")
    for number, info in enumerate(streams.values()):
        output = node(
            outputs,
            str(number),
            compression="LZ4",
            originalModuleName="evdata",
            originalOutputName=info.kind,
            typeIdentifier=_IDENTIFIERS[info.kind],
        )
        node(
            output,
            "info",
            source="evdata",
            **dict(zip(("sizeX", "sizeY"), info.size or (), strict=False)),
        )
    builder = Builder()
    builder.ForceDefaults(True)
    description = builder.CreateString(ElementTree.tostring(root))
    builder.StartObject(3)
    builder.PrependInt32Slot(0, _LZ4, 0)
    builder.PrependInt64Slot(1, index_at, -1)
    builder.PrependUOffsetTRelativeSlot(2, description, 0)
    builder.FinishSizePrefixed(builder.EndObject(), b"IOHE")
    return bytes(builder.Output())


def _finished(build: Callable[[Builder, Any], int], content: Any, identifier: str) -> bytes:
    builder = Builder()
    builder.FinishSizePrefixed(build(builder, content), identifier.encode())
    return lz4.frame.compress(builder.Output())


def _packet(builder: Builder, vector: int) -> int:
    builder.StartObject(1)
    builder.PrependUOffsetTRelativeSlot(0, vector, 0)
    return builder.EndObject()


def _packet_of_tables(builder: Builder, tables: list[int]) -> int:
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    return _packet(builder, builder.EndVector())


def _events(builder: Builder, events: Events) -> int:
    rows = np.zeros(len(events), EVENT)
    rows["t"], rows["x"], rows["y"], rows["p"] = events.columns
    # The library has no vector of structs, so write their words and then correct the count.
    vector = builder.CreateNumpyVector(rows.view("<i8"))
    struct.pack_into("<I", builder.Bytes, builder.Head(), len(rows))
    return _packet(builder, vector)


def _frame(builder: Builder, frame: Frame) -> int:
    is_grey = frame.pixels.ndim == 2
    pixels = builder.CreateNumpyVector(
        (frame.pixels if is_grey else frame.pixels[..., ::-1]).ravel()
    )
    builder.StartObject(13)
    for field in range(5):  # its stamp, and both ends of its readout and of its exposure
        builder.PrependInt64Slot(field, frame.t, 0)
    builder.PrependInt8Slot(5, 0 if is_grey else 16, 0)
    builder.PrependInt16Slot(6, frame.pixels.shape[1], 0)
    builder.PrependInt16Slot(7, frame.pixels.shape[0], 0)
    builder.PrependUOffsetTRelativeSlot(10, pixels, 0)
    return builder.EndObject()


def _imu(builder: Builder, rows: Rows) -> int:
    in_g = rows["acceleration"] / common.STANDARD_GRAVITY
    motions, tables = np.c_[in_g, np.degrees(rows["angular_velocity"])].tolist(), []
    for t, motion in zip(rows["t"].tolist(), motions, strict=True):
        builder.StartObject(11)
        builder.PrependInt64Slot(0, t, 0)
        for field, value in enumerate(motion, 2):
            builder.PrependFloat32Slot(field, value, 0)
        tables.append(builder.EndObject())
    return _packet_of_tables(builder, tables)


def _triggers(builder: Builder, rows: Rows) -> int:
    tables = []
    for t, channel, value in rows.tolist():
        signal = (channel, value) if (channel, value) in TRIGGERS else (common.EDGE, value)
        builder.StartObject(2)
        builder.PrependInt64Slot(0, t, 0)
        builder.PrependInt8Slot(1, TRIGGERS.index(signal), 0)
        tables.append(builder.EndObject())
    return _packet_of_tables(builder, tables)


def _index(builder: Builder, entries: list[_Entry]) -> int:
    tables = []
    for position, stream, size, *numbers in entries:
        builder.StartObject(5)
        builder.PrependInt64Slot(0, position, 0)
        builder.Prep(4, 8)
        builder.PrependInt32(size)
        builder.PrependInt32(stream)
        builder.PrependStructSlot(1, builder.Offset(), 0)
        for field, number in enumerate(numbers, 2):
            builder.PrependInt64Slot(field, int(number), 0)
        tables.append(builder.EndObject())
    return _packet_of_tables(builder, tables)


_BUILDERS: dict[str, Callable[[Builder, Any], int]] = {
    "events": _events,
    "frames": _frame,
    "imu": _imu,
    "triggers": _triggers,
}
