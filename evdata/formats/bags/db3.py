"""rosbag2's SQLite storage: a table of topics and a table of messages."""

import sqlite3
from collections import deque
from collections.abc import Iterator, Set
from contextlib import closing
from pathlib import Path
from typing import Any

from evdata.core.errors import FormatError
from evdata.formats.bags.container import MAX_BLOCK_BYTES, Bag, Message, Topic

_DAMAGE = (sqlite3.DatabaseError, LookupError, TypeError, ValueError)
_MESSAGES = "messages NOT INDEXED"
"""In the order of recording, which needs no sort and no page of the time index."""


def journals(path: Path) -> list[Path]:
    """A killed recorder can leave its latest messages in a write-ahead log."""
    log = path.with_name(path.name + "-wal")
    return [log] if log.is_file() and log.stat().st_size else []


class Db3Bag(Bag):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        page_bytes, pages = _stated_pages(path)
        is_truncated = path.stat().st_size < pages * page_bytes
        if is_truncated:
            self.cut_short = "it is shorter than its header says"
        elif journals(path):
            self.cut_short = "the recorder did not close it"
        self._channels: dict[int, Topic] = {}
        self._rows: dict[int, list[int]] = {}
        """The first and last row of each channel."""
        with closing(self._connect()) as database:
            self._list_topics(database)
            try:
                for row, channel in (
                    _whole_rows(database, page_bytes)
                    if is_truncated
                    else database.execute(f"SELECT rowid, topic_id FROM {_MESSAGES}")
                ):
                    self._channels[channel].count += 1
                    self._rows.setdefault(channel, [row, row])[1] = row
            except _DAMAGE:
                self._note_damage()

    def messages(self, wanted: Set[str]) -> Iterator[Message]:
        done = -(2**63)
        with closing(self._connect()) as database:
            try:
                # The query is narrowed whenever fewer topics are wanted.
                while channels := [c for c in self._rows if self._channels[c].name in wanted]:
                    asked, rows = len(wanted), self._select(database, channels, done)
                    for row, channel, arrival_ns, data in rows:
                        done = row
                        yield Message(self._channels[channel], int(arrival_ns), memoryview(data))
                        if len(wanted) != asked:
                            break
                    else:
                        return
            except (*_DAMAGE, OverflowError):
                self._note_damage()

    def _select(
        self, database: sqlite3.Connection, channels: list[int], done: int
    ) -> Iterator[Any]:
        first = max(done + 1, min(self._rows[channel][0] for channel in channels))
        last = max(self._rows[channel][1] for channel in channels)
        return database.execute(
            f"SELECT rowid, topic_id, timestamp, data FROM {_MESSAGES} "
            f"WHERE rowid BETWEEN ? AND ? AND topic_id IN ({','.join('?' * len(channels))})",
            (first, last, *channels),
        )

    def _list_topics(self, database: sqlite3.Connection) -> None:
        try:
            tables = set(database.execute("SELECT name FROM sqlite_master WHERE type = 'table'"))
            if is_bag := {("topics",), ("messages",)} <= tables:
                query = "SELECT id, name, type, serialization_format FROM topics"
                for channel, *words in database.execute(query):
                    self._channels[channel] = self._topic(*map(str, words))
        except _DAMAGE as error:
            raise FormatError(
                f"{self.path} has a damaged list of topics; check that it was copied whole"
            ) from error
        if not is_bag:
            raise FormatError(f"{self.path} is an SQLite database, but not a ROS 2 bag")

    def _connect(self) -> sqlite3.Connection:
        # `immutable` needs no lock files, so it works on read-only media, but it ignores a log.
        mode = "mode=ro" if journals(self.path) else "immutable=1"
        address = f"{self.path.absolute().as_uri()}?{mode}"
        database = sqlite3.connect(address, uri=True, check_same_thread=False)
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_BLOCK_BYTES)
        # With this, SQLite opens a file that has lost its last pages. Nothing is written.
        database.execute("PRAGMA writable_schema = ON")
        return database

    def _note_damage(self) -> None:
        self.cut_short = self.cut_short or "a page of its messages is damaged"


def _whole_rows(database: sqlite3.Connection, page_bytes: int) -> Iterator[tuple[int, int]]:
    """SQLite fills a cut page with zeros, so a row counts only if a page of others follows it."""
    doubtful: deque[tuple[int, int, int]] = deque()
    total = 0
    for row, channel, data in database.execute(f"SELECT rowid, topic_id, data FROM {_MESSAGES}"):
        total += len(data)
        doubtful.append((row, channel, total))
        while total - doubtful[0][2] >= page_bytes:
            yield doubtful.popleft()[:2]


def _stated_pages(path: Path) -> tuple[int, int]:
    """Their size and their count."""
    with path.open("rb") as file:
        header = file.read(32)
    page_bytes = int.from_bytes(header[16:18])
    return 65536 if page_bytes == 1 else page_bytes, int.from_bytes(header[28:32])
