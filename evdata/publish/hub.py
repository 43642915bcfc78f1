"""The Hugging Face Hub takes files in commits: parts in batches, and then the release in one."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from huggingface_hub import CommitOperationAdd, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError

from evdata.core.errors import ConflictError, EvdataError, NotReadyError, one_line
from evdata.publish.destination import Destination
from evdata.store.backends.web import HubStorage
from evdata.store.records import Part
from evdata.store.storage import FileInfo, LocalStorage, Storage

# The Hub limits both the files in a commit and the commits in an hour.
_BATCH_FILES = 250
_BATCH_BYTES = 4 << 30


class HubDestination(Destination):
    def __init__(self, hub: HubStorage, public: bool) -> None:
        if not get_token():
            raise NotReadyError("the Hub needs a token that may write; run `hf auth login`")
        self._api, self._hub = HfApi(), hub
        with self._talking():
            self._api.create_repo(
                hub.repository, repo_type="dataset", private=not public, exist_ok=True
            )
            about = self._api.dataset_info(hub.repository)
            keys = self._api.list_repo_files(
                hub.repository, repo_type="dataset", revision=about.sha
            )
        if about.private == public:
            raise ConflictError(
                f"{hub.location} is private; make it public in its settings, or leave out --public"
                if public
                else f"{hub.location} is public; give --public, or another name"
            )
        self._head, self._folder = about.sha, tempfile.TemporaryDirectory()
        self._staging = _Staging(self._folder.name, hub, keys)
        super().__init__(self._staging)

    def send(self, part: Part, source: Storage, path: str | None = None) -> None:
        super().send(part, source, path)
        waiting = self._staging.waiting
        if len(waiting) >= _BATCH_FILES or sum(waiting.values()) >= _BATCH_BYTES:
            self._upload(list(waiting), "Add parts")

    def commit(self, message: str) -> None:
        data = [key for key in self._staging.waiting if key.startswith(("recordings/", "records/"))]
        for start in range(0, len(data) - _BATCH_FILES, _BATCH_FILES):
            self._upload(data[start : start + _BATCH_FILES], "Add parts")
        if self._staging.waiting:
            self._upload(list(self._staging.waiting), message)

    def close(self) -> None:
        self._folder.cleanup()

    def _upload(self, keys: list[str], message: str) -> None:
        with self._talking():
            self._head = self._api.create_commit(
                self._hub.repository,
                [CommitOperationAdd(key, f"{self._folder.name}/{key}") for key in keys],
                commit_message=message,
                repo_type="dataset",
                parent_commit=self._head,
            ).oid
        self._staging.uploaded(keys)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except HfHubHTTPError as error:
            status = error.response.status_code
            fix = (
                "log in with a token that may write there"
                if status in (401, 403)
                else "run this again to resume"
            )
            reason = one_line(EvdataError(error.server_message or f"HTTP {status}"))
            raise EvdataError(f"the Hub refused {self._hub.repository}: {reason}; {fix}") from None
        except Exception as error:  # the client raises many kinds, from several libraries
            raise EvdataError(
                f"cannot write to {self._hub.location}: {one_line(error)}; run this again to resume"
            ) from None


class _Staging(LocalStorage):
    """The repository as it will be, once the files in a local folder are committed."""

    def __init__(self, folder: str, hub: HubStorage, keys: Iterable[str]) -> None:
        super().__init__(folder)
        self.location, self._hub, self._keys = hub.location, hub, set(keys)
        self.waiting: dict[str, int] = {}

    def read(self, key: str, start: int = 0, stop: int | None = None) -> bytes:
        read = super().read if key in self.waiting else self._hub.read
        return read(key, start, stop)

    def exists(self, key: str) -> bool:
        return key in self._keys

    def names(self, key: str) -> list[str]:
        return sorted({k.split("/")[1] for k in self._keys if k.startswith(f"{key}/")})

    def files(self, key: str) -> dict[str, FileInfo]:
        return dict.fromkeys(self._keys, FileInfo(0, 0))

    def store(self, key: str, blocks: Iterable[bytes]) -> int:
        self.waiting[key] = size = super().store(key, blocks)
        self._keys.add(key)
        return size

    def create(self, key: str, data: bytes) -> bool:
        if is_new := key not in self._keys:
            self.store(key, [data])
        return is_new

    def uploaded(self, keys: list[str]) -> None:
        for key in keys:
            del self.waiting[key]
            self.remove(key)
