from decimal import ROUND_HALF_UP, Decimal

import numpy as np
import pytest

import evdata
from evdata import EvdataError
from evdata.formats.number_table import NumberTable

ROWS = [
    (1_700_000_000_000_001, 12, 7, 1),
    (1_700_000_000_000_002, 3, 9, 0),
    (1_700_000_000_250_000, 5, 2, 1),
]


def read(tmp_path, text, **hints):
    (tmp_path / "events.txt").write_bytes(text.encode())
    events = evdata.read_events(tmp_path / "events.txt", **hints)
    return list(zip(*(column.tolist() for column in events.columns), strict=True))


def lines(template, end="\n"):
    text = ""
    for t, x, y, p in ROWS:
        s = Decimal(t).scaleb(-6)
        times = {"s": s, "ms": s * 1000, "us": t, "ns": t * 1000, "e": f"{t / 1e6:.18e}"}
        others = {"comma": str(s).replace(".", ","), "signed": 2 * p - 1, "word": bool(p)}
        text += template.format(x=x, y=y, p=p, **times, **others) + end
    return text


@pytest.mark.parametrize(
    "text",
    [
        lines("{s} {x} {y} {p}"),
        lines("{us},{x},{y},{signed}", "\r\n"),
        lines("{ns}\t{x}\t{y}\t{word}"),
        lines("{x} {y} {p} {us}", "\r"),
        "t,x,y,p,note\n" + lines("{s},{x},{y},{p},geprüft"),
        lines("{x},{y},{s},{p}"),
        lines("{e} {x}.0 {y}.0 {p}.0"),
        "\ufeff" + lines('"{s}","{x}","{y}","{p}",'),
        "Take 3, Tuesday\n\nT;X;Y;Polarity\n" + lines("{comma};{x};{y};{p}", "\n;;;\n"),
        "# y, x, p, time [ms]\n" + lines("{y}, {x}, {p}, {ms}"),
        "index,timestamp_us,x,y,pol\n" + lines("0,{us},{x},{y},{p}").rstrip(),
    ],
)
def test_every_spelling_gives_one_result(tmp_path, text):
    assert read(tmp_path, text) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.1 1 2 0\n0.2 1 2 3\n0.3 9 9 2\n", "polarity runs from 0 to 3"),
        ("0.1 1 2 0\n0.2 1 2\n", "line 2 is '0.2 1 2'"),
        ("0.1 1 two 0\n0.2 1 2 1\n", "line 1"),
        ("0.1,1,2,0\n0.2,,2,1\n", "line 2"),
        ("0.1,1,2,0\n#DIV/0!,1,2,1\n", "line 2"),
        ("t x y p\n0.1 1.5 2 0\n", "x has fractions"),
        ("1000 5 6 1\n2000 7 8 0\n5000 4 4 1\n", "could be in us or ns"),
        ("t_us;x;y;p\n3.811;1;2;0\n3.902;1;2;1\n", "thousands separator"),
        ("Dear diary\n", "no rows of time, x, y, polarity"),
    ],
)
def test_bad_or_ambiguous_tables_name_the_cause(tmp_path, text, message):
    with pytest.raises(EvdataError, match=message):
        read(tmp_path, text)


def test_a_given_unit_settles_the_doubt(tmp_path):
    assert [
        row[0] for row in read(tmp_path, "1000 5 6 1\n2000 7 8 0\n5000 4 4 1\n", time_unit="ns")
    ] == [1, 2, 5]


def test_numbers_round_to_the_microsecond_as_decimals_do(tmp_path):
    random = np.random.default_rng(0)
    values = random.uniform(0, 1, 2000) * 10.0 ** random.integers(-7, 10, 2000)
    texts = [f"{v:.{random.integers(0, 12)}{random.choice(['f', 'e', 'E'])}}" for v in values]
    (tmp_path / "a.txt").write_text("\n".join(texts))
    ((column,),) = NumberTable(tmp_path / "a.txt", 1).blocks()
    assert column.rounded(6).tolist() == [
        int(Decimal(t).scaleb(6).to_integral(ROUND_HALF_UP)) for t in texts
    ]


@pytest.mark.parametrize("name", ["time_in_ms", "t_msecs", "timestamp_ms_since_boot"])
def test_a_unit_among_other_words_of_a_header_counts(tmp_path, name):
    (tmp_path / "a.csv").write_text(f"{name},x,y,p\n10,1,1,1\n25,2,2,0\n")
    assert evdata.read_events(tmp_path / "a.csv").t.tolist() == [10_000, 25_000]
