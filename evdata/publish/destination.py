"""Where a release goes. Files appear whole, so one that is there need not be sent again."""

from evdata.core.errors import FormatError
from evdata.core.lazy import load
from evdata.store.records import Part
from evdata.store.storage import Storage, storage_at
from evdata.store.transfer import send


class Destination:
    def __init__(self, storage: Storage) -> None:
        self.storage, self.keys = storage, set(storage.files(""))
        self.sent: list[int] = []
        """The size of each file of a part that this run sent."""
        self.is_changed = False

    def send(self, part: Part, source: Storage, path: str | None = None) -> None:
        path = path or part.path
        if not path.startswith("recordings/"):
            raise FormatError(f"{source.location} has a part at {path}, outside its recordings")
        if sizes := send(part, source, self.storage, path, self.keys):
            self.sent += sizes
            self.keys |= {f"{path}/{name}" for name in part.files}
            self.is_changed = True

    def write(self, name: str, data: bytes) -> None:
        if name not in self.keys or self.storage.read(name) != data:
            self.storage.store(name, [data])
            self.is_changed = True

    def commit(self, message: str) -> None:
        """Make what was written visible, where that takes a step of its own."""

    def close(self) -> None:
        pass


def destination_at(location: str, public: bool) -> Destination:
    if public and not location.startswith("hf://"):
        raise FormatError("--public is for the Hub; a folder or bucket has permissions of its own")
    storage = storage_at(location)
    if location.startswith("hf://"):
        return load("evdata.publish.hub:HubDestination")(storage, public)
    return Destination(storage)
