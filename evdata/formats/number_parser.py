"""The loops that turn rows of text into decimal numbers."""

import numpy as np
from numpy.typing import NDArray

from evdata.core.jit import kernel

_MAX_DIGITS = 18
POWERS = 10 ** np.arange(19)
_NEWLINE, _POINT, _COMMA, _MINUS, _PLUS, _HASH, _ZERO, _E, _A, _Z = b"\n.,-+#0eAZ"
_LOWER_CASE = 0x20
_TRUE, _FALSE = (np.frombuffer(word, np.uint8) for word in (b"true", b"false"))
_PADDING = np.isin(np.arange(256), list(b' \t\r"'))


@kernel
def parse(
    text: NDArray[np.uint8], separator: int, has_text: bool, values: NDArray[np.int64]
) -> tuple[int, int, bool]:
    """Fill `values[:, column, row]`. Return the rows and lines read, and if a bad line follows.

    `text` ends in a newline, which stops every inner loop.
    """
    i = row = line = 0
    while i < len(text):
        i, plain = _plain_rows(text, i, separator, values, row)
        row, line = row + plain, line + plain
        if i == len(text):
            break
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
def _plain_rows(
    text: NDArray[np.uint8], start: int, separator: int, values: NDArray[np.int64], first_row: int
) -> tuple[int, int]:
    """The quick way through rows as programs write them. Return where they end, and their count."""
    i, row, columns = start, first_row, values.shape[1]
    while i < len(text):
        start = i
        for column in range(columns):
            is_negative = text[np.uint64(i)] == _MINUS
            i += is_negative
            first, point, mantissa = i, 0, 0
            while True:
                character = text[np.uint64(i)]
                if np.uint8(character - _ZERO) <= 9:
                    mantissa = mantissa * 10 + (character & 15)
                elif character != _POINT or point or i == first:
                    break
                else:
                    point = i + 1
                i += 1
            end = _NEWLINE if column == columns - 1 else separator
            if character != end or not 0 < i - first <= _MAX_DIGITS:
                return start, row - first_row
            values[0, column, np.uint64(row)] = -mantissa if is_negative else mantissa
            values[1, column, np.uint64(row)] = point - i if point else 0
            i += 1
        row += 1
    return i, row - first_row


@kernel
def _number(text: NDArray[np.uint8], start: int, separator: int) -> tuple[int, int, int]:
    """The mantissa, exponent and end of the number at `start`; the end is `start` if none is."""
    i = start + (text[start] == _MINUS or text[start] == _PLUS)
    mantissa = exponent = digits = in_fraction = 0
    while True:
        digit = text[i] - _ZERO
        if 0 <= digit <= 9:
            digits += 1
            if mantissa < 10 ** (_MAX_DIGITS - 1):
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
def rounded(
    mantissa: NDArray[np.int64], exponent: NDArray[np.int64], decimals: int
) -> NDArray[np.int64]:
    """Saturates at 10^18, so that an absurd value stays absurd instead of wrapping."""
    result = np.zeros(len(mantissa), np.int64)
    for i, value in enumerate(mantissa):
        power = exponent[i] + decimals
        if power == 0 or (0 < power <= 18 and abs(value) < POWERS[18 - power]):
            result[i] = value * POWERS[power]
        elif power > 0:
            result[i] = np.sign(value) * POWERS[18]
        elif power >= -18:
            result[i] = (value + POWERS[-power] // 2) // POWERS[-power]
    return result
