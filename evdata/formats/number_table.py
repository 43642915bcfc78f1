"""Tables of numbers in text, as programs and spreadsheets save them.

Values stay decimal (mantissa and exponent), because a float cannot hold epoch time to the
microsecond after rounding.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Floats
from evdata.core.errors import FormatError
from evdata.core.threads import map_ahead
from evdata.formats.number_parser import POWERS, parse, rounded
from evdata.formats.time_units import with_units_joined

MAX_TITLE_LINES = 100
MAX_COLUMNS = 64
MAX_LINE_LENGTH = 1 << 16
_BLOCK_LENGTH = 1 << 20

_NUMBER = re.compile(r"(?i)[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|true|false")


@dataclass(frozen=True)
class Column:
    mantissa: NDArray[np.int64]
    exponent: NDArray[np.int64]

    def floats(self) -> Floats:
        return self.mantissa * 10.0**self.exponent

    def rounded(self, decimals: int = 0) -> NDArray[np.int64]:
        """The values times 10^decimals, to the nearest integer."""
        if self.exponent.min() == self.exponent.max() == -decimals:
            return self.mantissa
        return rounded(self.mantissa, self.exponent, decimals)

    def is_whole(self, decimals: int = 0) -> bool:
        """Whether no value has more than this many decimals."""
        if self.exponent.min() >= -decimals:
            return True
        return not (self.mantissa % POWERS[np.clip(-self.exponent - decimals, 0, 18)]).any()


class NumberTable:
    """Skips a title, comments and empty rows, and finds the separator and any header.

    `header` can be longer than `columns`: named columns of text at the end of a row are not read.
    """

    def __init__(self, path: Path, min_columns: int) -> None:
        self.path, self.columns = path, 0
        self.header: list[str] | None = None
        above: list[str] = []
        with self._open() as file:
            for line in islice(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), MAX_TITLE_LINES):
                self._separator, cells = _split(line.strip())
                numbers = len(list(takewhile(_NUMBER.fullmatch, cells)))
                if min_columns <= numbers <= MAX_COLUMNS:
                    self.header = _header(above, self._separator, len(cells))
                    if numbers == len(cells) or self.header:
                        self.columns = numbers
                        break
                above.append(line.strip())
        # A bad first row must not pass for a title, and be dropped without a word.
        for number, text in enumerate(above, 1):
            cells = _split(text)[1]
            if len(cells) >= 2 and 2 * sum(bool(_NUMBER.fullmatch(c)) for c in cells) > len(cells):
                raise self._bad_line(number, text, f"{self.columns or min_columns} numbers")
        self._lines_above = len(above)
        self.is_blank = not any(text.strip(",;") for text in above) and not self.columns

    def blocks(self, on_cut: Callable[[str], None] | None = None) -> Iterator[list[Column]]:
        """With `on_cut`, a last line that breaks off is reported to it, and is no error."""
        lines_read = self._lines_above
        for block, columns, lines, is_bad in map_ahead(self._parse, self._texts()):
            if len(columns[0].mantissa):
                yield columns
            lines_read += lines
            if is_bad:
                line, newline, _ = block.split("\n", lines)[-1].partition("\n")
                if newline or not on_cut or len(line) >= MAX_LINE_LENGTH:
                    raise self._bad_line(lines_read + 1, line.strip(), f"{self.columns} numbers")
                on_cut(f"it ends in the middle of line {lines_read + 1:,}")

    def floats(self) -> Floats:
        """The whole table."""
        blocks = [np.stack([column.floats() for column in block], -1) for block in self.blocks()]
        return np.concatenate(blocks) if blocks else np.empty((0, self.columns))

    def _texts(self) -> Iterator[str]:
        with self._open() as file:
            for _ in range(self._lines_above):
                file.readline(MAX_LINE_LENGTH)
            while self.columns and (block := file.read(_BLOCK_LENGTH)):
                yield block + file.readline(MAX_LINE_LENGTH)

    def _parse(self, block: str) -> tuple[str, list[Column], int, bool]:
        """The block, its columns, its good lines' count, and whether a bad line follows them."""
        text = np.frombuffer((block if block.endswith("\n") else f"{block}\n").encode(), np.uint8)
        values = np.empty((2, self.columns, np.count_nonzero(text == ord("\n"))), np.int64)
        has_text = len(self.header or ()) > self.columns
        rows, lines, is_bad = parse(text, ord(self._separator), has_text, values)
        return block, [Column(*values[:, i, :rows]) for i in range(self.columns)], lines, is_bad

    def _open(self) -> TextIO:
        return self.path.open(encoding="utf-8-sig", errors="replace")

    def _bad_line(self, number: int, text: str, expected: str) -> FormatError:
        return FormatError(f"{self.path} line {number} is {text[:80]!r}; expected {expected}")


def _split(line: str, separator: str | None = None) -> tuple[str, list[str]]:
    separator = separator or next((mark for mark in ";|\t," if mark in line), " ")
    cells = line.split() if separator in " \t" else line.rstrip(f"{separator} ").split(separator)
    return " " if separator == "\t" else separator, [cell.strip(' \t"') for cell in cells]


def _header(above: list[str], separator: str, columns: int) -> list[str] | None:
    for line in reversed(above):
        joined = with_units_joined(line.lstrip("#% ").lower())
        for cells in (joined.split("\t"), _split(joined, separator)[1], _split(joined)[1]):
            if len(cells) == columns and all(cells):
                return [cell.strip(' "') for cell in cells]
    return None
