from itertools import pairwise

import numpy as np
import pytest

import evdata
from evdata import EvdataError, Events, stages
from evdata.formats.hints import Hints
from evdata.formats.prophesee import evt2, evt3
from evdata.formats.prophesee.raw import open_raw, write_raw
from evdata.formats.prophesee.word_decoder import WordDecoder
from tests.support import evt2_bytes, random_events, raw_file, raw_header


def plain_evt3(words):
    """Prophesee's description of EVT3, word by word."""
    events, triggers = [], []
    high, wraps, low, y, base, polarity = None, 0, 0, 0, 0, 0
    for word in words.tolist():
        kind, value = word >> 12, word & 0xFFF
        if kind == 0x8:
            if value != high:
                wraps, low = wraps + ((high or 0) - value >= 2048), 0
            high = value
        elif kind == 0x0:
            y = value & 0x7FF
        elif high is None and kind in (0x2, 0xA):
            continue
        now = (wraps << 24) + ((high or 0) << 12) + low
        if kind == 0x6:
            low = value
        elif kind == 0x2:
            events.append((now, value & 0x7FF, y, value >> 11))
        elif kind == 0x3:
            base, polarity = value & 0x7FF, value >> 11
        elif kind in (0x4, 0x5):
            width = 12 if kind == 0x4 else 8
            bits = [bit for bit in range(width) if value >> bit & 1 and high is not None]
            events += [(now, (base + bit) % 2**16, y, polarity) for bit in bits]
            base += width
        elif kind == 0xA:
            triggers.append((now, value >> 8, value & 1))
    return events, triggers


@pytest.mark.parametrize("seed", range(5))
def test_any_words_cut_anywhere_decode_as_the_specification_says(seed):
    random = np.random.default_rng(seed)
    words = random.integers(0, 1 << 16, 150_000).astype("<u2")
    data, decoder = words.tobytes(), evt3.decoder((2048, 2048))
    cuts = [0, *np.sort(random.integers(0, len(data), seed * 20)), len(data)]
    events, triggers = [], []
    for start, stop in pairwise(cuts):
        for block, pulses in decoder.feed(data[start:stop]):
            events += zip(*(column.tolist() for column in block.columns), strict=True)
            triggers += pulses.tolist()
    assert (events, triggers) == plain_evt3(words)


@pytest.mark.parametrize("read_bytes", [2, 6, 4096])
def test_forty_seconds_have_the_same_times_in_blocks_of_any_size(tmp_path, read_bytes):
    events = random_events(0, 1500, span_us=40_000_000)
    write_raw(tmp_path / "a.raw", [events[:700], events[700:]], events.size)
    source = open_raw(tmp_path / "a.raw", Hints(), read_bytes)
    assert Events.concatenate([block for _, block in source.packets], events.size) == events


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("encoding", [evt3.EVT3, evt2.EVT2, evt2.EVT21])
def test_many_blocks_equal_one_pass(encoding, seed):
    """Some word types are made rare, and time is kept from wrapping in half of the rounds."""
    random, bits = np.random.default_rng(seed), 8 * np.dtype(encoding.word_type).itemsize
    types = random.choice(16, 20_000, p=random.dirichlet([0.4] * 16)).astype("u8")
    payloads = random.integers(0, 1 << bits - 4, len(types), "u8")
    payloads[types == 8] >>= np.uint64(seed % 2 * (10 if bits == 16 else 2))
    words = (types << np.uint64(bits - 4) | payloads).astype(encoding.word_type)
    blocks = np.split(words, np.unique(random.integers(1, len(words), 200)))
    whole, pieces = WordDecoder(encoding, (1, 1)), WordDecoder(encoding, (1, 1))
    results = [
        (Events.concatenate(events, (1, 1)), np.concatenate(pulses).tolist())
        for decoded in (whole.feed(words.tobytes()), pieces.feed_all(blocks, side_by_side=True))
        for events, pulses in [zip(*decoded, strict=True)]
    ]
    assert results[0] == results[1]
    assert whole.state == pieces.state


@pytest.mark.parametrize("span_us", [300, 30_000, 30_000_000])
def test_evt2_with_runs_of_any_length_between_time_words(tmp_path, span_us):
    events = random_events(span_us, 20_000, span_us=span_us)
    words = np.frombuffer(evt2_bytes(events).removeprefix(raw_header("2.0", events.size)), "<u4")
    is_kept = np.ones(len(words), bool)
    is_kept[2::2] = words[2::2] != words[:-2:2]
    (tmp_path / "a.raw").write_bytes(raw_header("2.0", events.size) + words[is_kept].tobytes())
    assert evdata.read_events(tmp_path / "a.raw") == events


def test_evt2_unwraps_at_two_to_the_34(tmp_path):
    events = random_events(1, start=2**34 - 50_000)
    assert evdata.read_events(raw_file(tmp_path / "a.raw", events)) == events


def test_times_are_not_shifted_so_a_trigger_keeps_its_millisecond(tmp_path, dataset):
    events = random_events(2, start=6_437_104)
    events.t[0] = 6_437_104
    stages.ingest(dataset, "take", raw_file(tmp_path / "a.raw", events, [(6_438_104, 3, 1)]))
    recording = evdata.open(dataset)["take"]
    assert recording["events"].span[0] == 6_437_104
    assert recording["triggers"].rows.tolist() == [(6_438_104, 3, 1)]


@pytest.mark.parametrize(
    ("line", "size"),
    [
        ("% plugin_name hal_plugin_gen41_evk3", (1280, 720)),
        ("% system_ID 21", (640, 480)),
        ("% format EVT2;height=320;width=330", (330, 320)),
        ("% serial_number 1", (320, 240)),
    ],
)
def test_geometry_follows_from_whatever_the_header_has(tmp_path, line, size):
    events = random_events(0)
    payload = evt2_bytes(events).removeprefix(raw_header("2.0", events.size))
    (tmp_path / "a.raw").write_bytes(f"% evt 2.0\n{line}\n".encode() + payload)
    assert evdata.read_events(tmp_path / "a.raw").size == size


def test_a_file_cut_inside_a_word_is_stored_as_partial(tmp_path, dataset):
    (tmp_path / "a.raw").write_bytes(evt2_bytes(random_events(0, 100))[:-1])
    result = stages.ingest(dataset, "take", tmp_path / "a.raw")
    assert result["recordings"]["take"]["streams"]["events"] == {
        "read": 99,
        "kept": 99,
        "rejected": 0,
        "partial": True,
    }


def test_a_few_events_off_the_sensor_are_counted_and_many_are_refused(tmp_path, dataset):
    events = random_events(0, 1000)
    events.x[:3] = 2000
    result = stages.ingest(dataset, "few", raw_file(tmp_path / "a.raw", events))
    assert "3 events rejected" in result.summary
    events.x[:600] = 2000
    with pytest.raises(EvdataError, match="1,000 events read, 600 were rejected and 400 kept"):
        stages.ingest(dataset, "many", raw_file(tmp_path / "b.raw", events))
