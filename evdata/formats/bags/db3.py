"""rosbag2's SQLite storage: a table of topics and a table of messages."""

import sqlite3
from collections.abc import Iterator, Set
from contextlib import closing
from pathlib import Path
from typing import Any

from evdata.core.errors import FormatError
from evdata.formats.bags.container import MAX_BLOCK_BYTES, Bag, Message, Topic

_DAMAGE = (sqlite3.DatabaseError, UnicodeDecodeError, LookupError, TypeError, MemoryError)


def journals(path: Path) -> list[Path]:
    """A killed recorder can leave its latest messages in a write-ahead log."""
    log = path.with_name(path.name + "-wal")
    return [log] if log.is_file() and log.stat().st_size else []


class Db3Bag(Bag):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._truncated = _is_truncated(path)
        if self._truncated:
            self.cut_short = "it is shorter than its header says"
        elif journals(path):
            self.cut_short = "the recorder did not close it"
        self._channels: dict[int, Topic] = {}
        self._rows: dict[int, list[int]] = {}
        """The first and last row of each channel."""
        with closing(self._connect()) as database:
            self._list_topics(database)
            try:
                for row, channel in database.execute(
                    "SELECT rowid, topic_id FROM messages NOT INDEXED"
                ):
                    self._channels[channel].count += 1
                    self._rows.setdefault(channel, [row, row])[1] = row
            except _DAMAGE:
                self._note_damage()

    def messages(self, wanted: Set[str]) -> Iterator[Message]:
        row = -(2**63)
        with closing(self._connect()) as database:
            try:
                # The query is narrowed whenever fewer topics are wanted.
                while channels := [c for c in self._rows if self._channels[c].name in wanted]:
                    asked = len(wanted)
                    for row, channel, arrival_ns, data in self._select(database, channels, row):  # noqa: B020
                        yield Message(self._channels[channel], arrival_ns + 0, memoryview(data))
                        if len(wanted) != asked:
                            break
                    else:
                        return
            except _DAMAGE:
                self._note_damage()

    def _select(
        self, database: sqlite3.Connection, channels: list[int], after: int
    ) -> Iterator[Any]:
        first = max(after + 1, min(self._rows[channel][0] for channel in channels))
        last = max(self._rows[channel][1] for channel in channels)
        return database.execute(
            "SELECT rowid, topic_id, timestamp, data FROM messages NOT INDEXED "
            f"WHERE rowid BETWEEN ? AND ? AND topic_id IN ({','.join(map(str, channels))})",
            (first, last),
        )

    def _list_topics(self, database: sqlite3.Connection) -> None:
        try:
            tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            if not {("topics",), ("messages",)} <= set(tables):
                raise FormatError(f"{self.path} is an SQLite database, but not a ROS 2 bag")
            query = "SELECT id, name, type, serialization_format FROM topics"
            for channel, *words in database.execute(query):
                self._channels[channel] = self._topic(*map(str, words))
        except _DAMAGE as error:
            raise FormatError(
                f"{self.path} has a damaged list of topics; check that it was copied whole"
            ) from error

    def _connect(self) -> sqlite3.Connection:
        # `immutable` needs no lock files, so it works on read-only media, but it ignores a log.
        mode = "mode=ro" if journals(self.path) else "immutable=1"
        database = sqlite3.connect(f"{self.path.absolute().as_uri()}?{mode}", uri=True)
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_BLOCK_BYTES)
        # With this, SQLite opens a file that has lost its last pages. Nothing is written.
        database.execute("PRAGMA writable_schema = ON")
        return database

    def _note_damage(self) -> None:
        self.cut_short = self.cut_short or "a page of its messages is damaged"


def _is_truncated(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(32)
    page_bytes, pages = int.from_bytes(header[16:18]), int.from_bytes(header[28:32])
    return path.stat().st_size < pages * (65536 if page_bytes == 1 else page_bytes)
