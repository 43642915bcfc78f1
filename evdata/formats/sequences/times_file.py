"""A text or CSV file with a frame's time on each row, and perhaps its number or its file."""

import csv
import re
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from evdata.core.errors import FormatError
from evdata.formats.hints import TimeUnit
from evdata.formats.sequences import frame_times
from evdata.formats.time_units import stated_unit, with_units_joined

MAX_BYTES = 1 << 27
MAX_LINE_LENGTH = 1 << 12
_JUDGED_ROWS = 50
_SEPARATORS = (";", "|", "\t", " ", ",")
_NUMBER = re.compile(r"(?i)[-+]?(\d{1,20}([.,]\d{0,30})?|\.\d{1,30})(e[-+]?\d\d?)?")
_FILE = re.compile(r"(?i).*\.(?!e[-+]?\d)[a-z]\w{1,3}")
_DATE = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(\.\d{1,9})?(Z|[-+]\d\d:?\d\d)?")
_TIME_NAME = re.compile(r"(?i)(?<![a-z])(t|ts|pts|secs?|seconds|[mun]s)(?![a-z])|time|stamp")
_DURATION_NAME = re.compile(r"(?i)delta|durat|expos(?!.*stamp)")


class _Row(NamedTuple):
    line: int
    text: str
    cells: list[str]
    shape: str
    """A letter for each cell: number, file or text."""


class TimesFile(NamedTuple):
    path: Path
    values: list[Decimal]
    files: list[str] | None
    """Each row's file, with forward slashes."""
    stated_unit: TimeUnit | None

    def unit(self, given: TimeUnit | None) -> TimeUnit:
        if unit := self.stated_unit or given or frame_times.evident_unit(self.values):
            return unit
        raise FormatError(
            f"{self.path}: cannot tell the unit of times such as {self.values[-1]}; give "
            "--time-unit s, ms, us or ns"
        )

    def times(self, given: TimeUnit | None) -> list[int]:
        if not any(self.values):
            return [0] * len(self.values)
        return frame_times.in_microseconds(self.values, self.unit(given), self.path)


def read_times_file(path: Path) -> TimesFile:
    if path.stat().st_size > MAX_BYTES:
        raise FormatError(f"{path} is over {MAX_BYTES >> 20} MB, too large for a list of frames")
    lines = path.read_text("utf-8-sig", "replace").splitlines()
    if max(map(len, lines), default=0) > MAX_LINE_LENGTH:
        raise FormatError(
            f"{path} has a line of over {MAX_LINE_LENGTH:,} letters; give a row a frame"
        )
    above, rows = _rows(path, lines)
    if not rows:
        return TimesFile(path, [], None, None)
    columns = list(zip(*(row.cells for row in rows), strict=True))
    shape = rows[0].shape
    numbers = {
        i: [Decimal(cell.replace(",", ".")) for cell in columns[i]]
        for i, kind in enumerate(shape)
        if kind == "n"
    }
    names = _header(above, len(shape))
    column = _time_column(path, numbers, names)
    files = (
        [cell.replace("\\", "/") for cell in columns[shape.index("f")]] if "f" in shape else None
    )
    unit = stated_unit(names[column]) or stated_unit(path.stem)
    if _DATE.search(rows[0].text) and numbers[column][0] > 10**8:
        unit = unit or "s"
    elif any("format v2" in text for text in above):
        unit = "ms"  # Matroska's time codes, as a Raspberry Pi's camera writes them
    return TimesFile(path, numbers[column], files, unit)


def _rows(path: Path, lines: list[str]) -> tuple[list[str], list[_Row]]:
    """The lines above the table, and its rows: those of the most common shape."""
    filled = [(n, text.strip()) for n, text in enumerate(lines, 1) if text.strip(' \t,;|"')]
    body = [(n, text) for n, text in filled if not re.match(r'"?(#(?![A-Z])|%|//)', text)]
    separator = _separator([text for _, text in body[-_JUDGED_ROWS:]])
    rows = [_Row(n, text, *_split(text, separator)) for n, text in body]
    shapes = Counter(row.shape for row in reversed(rows) if "n" in row.shape)
    if not shapes:
        if len(rows) > 1:
            raise _bad_row(path, rows[-1], "a time as a number")
        return [], []
    shape = shapes.most_common(1)[0][0]
    first = next(i for i, row in enumerate(rows) if row.shape == shape)
    for i, row in enumerate(rows):
        # A bad first row must not pass for a title.
        is_title = i < first and row.shape[:1] == "t" and "f" not in row.shape[1:]
        if row.shape != shape and not is_title:
            raise _bad_row(path, row, f"a row like {rows[first].text[:80]!r}")
    return [text for n, text in filled if n < rows[first].line], rows[first:]


def _separator(texts: list[str]) -> str:
    """The one that leaves the most rows with a number, and the fewest cells not understood."""

    def misfit(separator: str) -> tuple[int, int]:
        shapes = [_split(text, separator)[1] for text in texts]
        numeric = [shape for shape in shapes if "n" in shape]
        return -len(numeric), "".join(numeric).count("t")

    # 7,233 is a decimal comma, unless both sides rise like a frame's number and its time.
    pairs = [m.groups() for text in texts if (m := re.fullmatch(r"(\d+),(0|[1-9]\d*)", text))]
    if len(pairs) >= max(2, len(texts) - 2) and all(
        frame_times.rises([Decimal(cell) for cell in column]) for column in zip(*pairs, strict=True)
    ):
        return ","
    return min(_SEPARATORS, key=misfit)


def _split(text: str, separator: str) -> tuple[list[str], str]:
    text = _DATE.sub(_as_seconds, text).rstrip(",;| \t")
    text = text if separator != " " else text.replace("\t", " ")
    (quoted,) = csv.reader([text], delimiter=separator, skipinitialspace=True)
    cells = [cell.strip() for cell in quoted]
    kinds = ("n" if _NUMBER.fullmatch(c) else "f" if _FILE.fullmatch(c) else "t" for c in cells)
    return cells, "".join(kinds)


def _as_seconds(date: re.Match[str]) -> str:
    try:
        moment = datetime.fromisoformat(date[1] + (date[3] or ""))
    except ValueError:
        return date[0]
    return f"{moment.replace(tzinfo=moment.tzinfo or UTC).timestamp():.0f}{date[2] or ''}"


def _header(above: list[str], columns: int) -> list[str]:
    for text in reversed(above):
        joined = with_units_joined(text.lstrip("#%/ ").rstrip(",;|\t "))
        names = re.split(r"[;|\t,]", joined)
        names = names if columns in (1, len(names)) or len(names) > 1 else joined.split()
        if len(names) == columns and _TIME_NAME.search(joined):
            return names
    return [""] * columns


def _time_column(path: Path, numbers: dict[int, list[Decimal]], names: list[str]) -> int:
    named = [
        i for i, n in enumerate(names) if _TIME_NAME.search(n) and not _DURATION_NAME.search(n)
    ]
    if named and not (named := [i for i in named if i in numbers]):
        raise FormatError(f"{path}: its column of times holds text; give plain numbers")
    rising = [
        i
        for i in named or numbers
        if frame_times.rises(numbers[i]) and not frame_times.counts(numbers[i])
    ]
    for candidates in (named or list(numbers), rising):
        if len(candidates) == 1:
            return candidates[0]
    raise FormatError(
        f"{path}: cannot tell which of its {len(names)} columns is the frames' time; add a header "
        "line in which only that one is named `time`"
    )


def _bad_row(path: Path, row: _Row, expected: str) -> FormatError:
    return FormatError(f"{path} line {row.line} is {row.text[:80]!r}; expected {expected}")
