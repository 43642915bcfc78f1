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
from evdata.core.jit import kernel
from evdata.core.threads import map_ahead

MAX_TITLE_LINES = 100
MAX_COLUMNS = 64
MAX_LINE_LENGTH = 1 << 16
_BLOCK_LENGTH = 1 << 20

_NUMBER = re.compile(r"(?i)[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|true|false")
_POWERS = 10 ** np.arange(19)
_NEWLINE, _POINT, _COMMA, _MINUS, _PLUS, _HASH, _ZERO, _E, _A, _Z = b"\n.,-+#0eAZ"
_LOWER_CASE = 0x20
_TRUE, _FALSE = (np.frombuffer(word, np.uint8) for word in (b"true", b"false"))
_PADDING = np.isin(np.arange(256), list(b' \t\r"'))


@dataclass(frozen=True)
class Column:
    mantissa: NDArray[np.int64]
    exponent: NDArray[np.int64]

    def floats(self) -> Floats:
        return self.mantissa * 10.0**self.exponent

    def rounded(self, decimals: int = 0) -> NDArray[np.int64]:
        """The values times 10^decimals, to the nearest integer."""
        return _rounded(self.mantissa, self.exponent, decimals)

    def is_whole(self, decimals: int = 0) -> bool:
        """Whether no value has more than this many decimals."""
        if self.exponent.min() >= -decimals:
            return True
        return not (self.mantissa % _POWERS[np.clip(-self.exponent - decimals, 0, 18)]).any()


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
        values = np.empty((2, self.columns, len(text) // (2 * self.columns) + 1), np.int64)
        has_text = len(self.header or ()) > self.columns
        rows, lines, is_bad = _parse(text, ord(self._separator), has_text, values)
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
        # A unit in brackets belongs to the name before it.
        joined = re.sub(r" *[\[(] *(\w+) *[\])]", r"_\1", line.lstrip("#% ").lower())
        for cells in (joined.split("\t"), _split(joined, separator)[1], _split(joined)[1]):
            if len(cells) == columns and all(cells):
                return [cell.strip(' "') for cell in cells]
    return None


@kernel
def _parse(
    text: NDArray[np.uint8], separator: int, has_text: bool, values: NDArray[np.int64]
) -> tuple[int, int, bool]:
    """Fill `values[:, column, row]`. Return the rows and lines read, and if a bad line follows.

    `text` ends in a newline, which stops every inner loop.
    """
    i = row = line = 0
    while i < len(text):
        column, saw_empty_cell = 0, False
        while True:
            while _PADDING[text[i]]:
                i += 1
            # A spreadsheet's #N/A is no comment.
            is_comment = text[i] == _HASH and not _A <= text[i + 1] <= _Z
            if text[i] == _NEWLINE or is_comment or (has_text and column == values.shape[1]):
                break
            if text[i] == separator:
                saw_empty_cell = True
                i += 1
                continue
            if saw_empty_cell or column == values.shape[1]:
                return row, line, True
            mantissa, exponent, end = _number(text, i, separator)
            last = text[end]
            if end == i or not (_PADDING[last] or last in (separator, _NEWLINE)):
                return row, line, True
            values[0, column, row], values[1, column, row] = mantissa, exponent
            column, i = column + 1, end
            while _PADDING[text[i]]:
                i += 1
            i += text[i] == separator
        if 0 < column < values.shape[1]:
            return row, line, True
        while text[i] != _NEWLINE:
            i += 1
        row, line, i = row + (column > 0), line + 1, i + 1
    return row, line, False


@kernel
def _number(text: NDArray[np.uint8], start: int, separator: int) -> tuple[int, int, int]:
    """The mantissa, exponent and end of the number at `start`; the end is `start` if none is."""
    i = start + (text[start] == _MINUS or text[start] == _PLUS)
    mantissa = exponent = digits = in_fraction = 0
    while True:
        digit = text[i] - _ZERO
        if 0 <= digit <= 9:
            digits += 1
            if mantissa < 10**17:
                mantissa, exponent = mantissa * 10 + digit, exponent - in_fraction
            else:
                exponent += 1 - in_fraction
        elif in_fraction or not (text[i] == _POINT or text[i] == _COMMA != separator):
            break
        else:
            in_fraction = 1
        i += 1
    if not digits:
        if _spells(text, start, _TRUE):
            return 1, 0, start + len(_TRUE)
        return 0, 0, start + len(_FALSE) * _spells(text, start, _FALSE)
    if text[i] | _LOWER_CASE == _E:
        sign = -1 if text[i + 1] == _MINUS else 1
        i += 1 + (text[i + 1] == _MINUS or text[i + 1] == _PLUS)
        power, first = 0, i
        while 0 <= text[i] - _ZERO <= 9 and i < first + 2:
            power, i = power * 10 + text[i] - _ZERO, i + 1
        if i == first:
            return 0, 0, start
        exponent += sign * power
    return -mantissa if text[start] == _MINUS else mantissa, exponent, i


@kernel
def _spells(text: NDArray[np.uint8], start: int, word: NDArray[np.uint8]) -> bool:
    matched = 0
    while matched < len(word) and text[start + matched] | _LOWER_CASE == word[matched]:
        matched += 1
    return matched == len(word)


@kernel
def _rounded(
    mantissa: NDArray[np.int64], exponent: NDArray[np.int64], decimals: int
) -> NDArray[np.int64]:
    """Saturates at 10^18, so that an absurd value stays absurd instead of wrapping."""
    result = np.zeros(len(mantissa), np.int64)
    for i, value in enumerate(mantissa):
        power = exponent[i] + decimals
        if power == 0 or (0 < power <= 18 and abs(value) < _POWERS[18 - power]):
            result[i] = value * _POWERS[power]
        elif power > 0:
            result[i] = np.sign(value) * _POWERS[18]
        elif power >= -18:
            result[i] = (value + _POWERS[-power] // 2) // _POWERS[-power]
    return result
