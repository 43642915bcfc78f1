"""Event files written by other libraries, or word by word from each format's description."""

import struct
from itertools import groupby

import dv_processing as dv
import faery
import h5py
import numpy as np

from evdata.formats.bags.writing import write_mcap, write_ros1
from evdata.formats.sequences.dsec_events import write_dsec
from evdata.formats.source import Source
from tests.support import raw_file, raw_header

SIZE = 240, 180


def rows_of(events):
    return list(zip(*(column.tolist() for column in events.columns), strict=True))


def with_faery(suffix, **options):
    def write(path, events):
        rows = np.array(rows_of(events), faery.EVENTS_DTYPE)
        stream = faery.events_stream_from_array(rows, events.size)
        stream.to_file(path.with_suffix(suffix), zero_t0=False, **options)
        path.with_suffix(suffix).rename(path)

    return write


def with_dv(path, events):
    config = dv.io.MonoCameraWriter.EventOnlyConfig("DAVIS240", events.size)
    writer = dv.io.MonoCameraWriter(str(path.with_suffix(".aedat4")), config)
    for start in range(0, len(events), 200):
        store = dv.EventStore()
        for t, x, y, p in rows_of(events[start : start + 200]):
            store.push_back(t, x, y, bool(p))
        writer.writeEvents(store)
    del writer
    path.with_suffix(".aedat4").rename(path)


def evt21(order):
    def write(path, events):
        words = []
        for t, x, y, p in rows_of(events):
            head = p << 28 | (t & 63) << 22 | (x & ~31) << 11 | y
            if (
                words
                and words[-1][0] == head
                and words[-2][0] & 0xFFFFFFF == t >> 6
                and 1 << x % 32 > words[-1][1]
            ):
                words[-1][1] |= 1 << x % 32
            else:
                words += [[8 << 28 | t >> 6, 0], [head, 1 << x % 32]]
        halves = np.array(words, "<u4")[:, :: 1 if order == "legacy" else -1]
        header = f"% endianness {order}\n".encode() + raw_header("2.1", events.size)
        path.write_bytes(header + halves.tobytes())

    return write


def aedat2_bytes(records, chip="eu.seebetter.ini.chips.davis.DAVIS240C"):
    header = "#!AER-DAT2.0\r\n" + (f"# AEChip: {chip}\r\n" if chip else "")
    return header.encode() + np.array([(a, t % 2**32) for a, t in records], ">u4").tobytes()


def davis_records(events):
    width, height = events.size
    return [
        ((height - 1 - y) << 22 | (width - 1 - x) << 12 | p << 11, t)
        for t, x, y, p in rows_of(events)
    ]


AEDAT3_HEADER = b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DAVIS240C\r\n#!END-HEADER\r\n"


def aedat3_packet(kind, records, overflow=0):
    count = len(records)
    return struct.pack(
        "<hhiiiiii", kind, 1, len(records[0]), 4, overflow, count, count, count
    ) + b"".join(records)


def aedat3(path, events):
    data = AEDAT3_HEADER
    for (overflow, _), rows in groupby(
        enumerate(rows_of(events)), lambda r: (r[1][0] >> 31, r[0] // 100)
    ):
        records = [
            struct.pack("<Ii", x << 17 | y << 2 | p << 1 | 1, t % 2**31) for _, (t, x, y, p) in rows
        ]
        data += aedat3_packet(1, records, overflow)
    path.write_bytes(data)


def nmnist(path, events):
    path.write_bytes(
        b"".join(bytes([x, y]) + (p << 23 | t).to_bytes(3) for t, x, y, p in rows_of(events))
    )


def ecf_chunk(events, layout):
    """`layout` is 2 for packed addresses, 1 for runs of rows, and 0 to add masks of columns."""

    def runs(values):
        return [(value, len(list(run))) for value, run in groupby(values.tolist())]

    def short_runs(values, bits, size):
        longest = (1 << bits) - 1
        return b"".join(
            (value << bits | min(n, longest)).to_bytes(size, "little")
            + struct.pack("<H", n) * (n >= longest)
            for value, n in runs(values)
        )

    def packed(values, bits):
        third, words = bits // 3, []
        for a, b, c, d in (
            np.r_[values, [0] * (-len(values) % 4)].astype(int).reshape(-1, 4).tolist()
        ):
            words += [
                a << third | b % 2**third,
                b >> third << 2 * third | c % 4**third,
                c >> 2 * third << bits | d,
            ]
        return np.array(words, f"<u{bits // 6}").tobytes()

    now = int(events.t[0])
    data = struct.pack("<Iq", len(events) << 2 | layout, now)
    for t, n in runs(events.t):
        step, now = t - now, t
        if step >= 15:
            data, step = data + bytes(0xF0 | int(digit, 16) for digit in f"{step:x}"[::-1]), 0
        data += bytes([step << 4 | min(n, 15)]) + struct.pack("<H", n) * (n >= 15)
    xp = events.x.astype(int) << 1 | events.p
    if layout == 2:
        return data + packed(events.y.astype(int) << 12 | xp, 24)
    if layout == 1:
        return data + short_runs(events.y, 5, 2) + packed(xp, 12)
    words, last = [], -1
    for x in events.x.tolist():
        if words and last < x <= (words[-1] >> 5) + 5:
            words[-1] |= 32 >> x - (words[-1] >> 5)
        else:
            words.append(x << 5)
        last = x
    return (
        data
        + short_runs(events.y, 5, 2)
        + np.array(words, "<u2").tobytes()
        + short_runs(events.p, 7, 1)
    )


METAVISION = np.dtype([("x", "<u2"), ("y", "<u2"), ("p", "<i2"), ("t", "<i8")], align=True)


def ecf(path, events, chunk=300):
    with h5py.File(path, "w") as file:
        file.attrs["geometry"] = np.bytes_("{}x{}".format(*events.size))
        table = file.create_dataset(
            "CD/events",
            len(events),
            METAVISION,
            chunks=chunk,
            compression=36559,
            allow_unknown_filter=True,
        )
        for number, row in enumerate(range(0, len(events), chunk)):
            table.id.write_direct_chunk((row,), ecf_chunk(events[row : row + chunk], number % 3))


def metavision_rows(events):
    return np.array([(x, y, p, t) for t, x, y, p in rows_of(events)], METAVISION)


def plain_hdf5(path, events):
    with h5py.File(path, "w") as file:
        file.create_dataset("CD/events", data=metavision_rows(events), compression="gzip")


def with_numpy(save):
    def write(path, events):
        with path.open("wb") as file:
            save(file, events)

    return write


def with_ours(write):
    """For writers that other tests check against an independent reader."""

    return lambda path, events: write(path, Source.of_events([events], events.size))


def seconds_table(events):
    return np.c_[events.t / 1e6, events.x, events.y, events.p]


WRITERS = {
    "EVT2": raw_file,
    "EVT2.1": evt21("little"),
    "EVT2.1 legacy": evt21("legacy"),
    "EVT3": with_faery(".raw", version="evt3"),
    "DAT": with_faery(".dat", version="dat2"),
    "DAT 1": with_faery(".dat", version="dat1"),
    "ECF": ecf,
    "Prophesee HDF5": plain_hdf5,
    "AEDAT2": lambda path, events: path.write_bytes(aedat2_bytes(davis_records(events))),
    "AEDAT3.1": aedat3,
    "AEDAT4": with_dv,
    "ROS 1 bag": with_ours(write_ros1),
    "MCAP": with_ours(write_mcap),
    "DSEC": with_ours(write_dsec),
    "es": with_faery(".es"),
    "N-MNIST": nmnist,
    "text": lambda path, events: np.savetxt(path, seconds_table(events), "%.6f %d %d %d"),
    "CSV": with_faery(".csv"),
    "npy": with_numpy(lambda file, events: np.save(file, metavision_rows(events))),
    "npy table": with_numpy(lambda file, events: np.save(file, seconds_table(events))),
    "npz": with_numpy(lambda file, e: np.savez_compressed(file, t=e.t, x=e.x, y=e.y, p=e.p)),
}
