"""The user's private folder. Credentials and servers' addresses live here, never in a dataset."""

import os
import tempfile
from pathlib import Path
from typing import Self

import platformdirs
from filelock import FileLock
from pydantic import ValidationError

from evdata.core.errors import CorruptError
from evdata.core.model import Model


def home(*folders: str) -> Path:
    root = os.environ.get("EVDATA_REVIEW_HOME") or platformdirs.user_data_path("evdata") / "review"
    path = Path(root).expanduser().absolute()
    path.mkdir(0o700, parents=True, exist_ok=True)
    for folder in folders:
        (path := path / folder).mkdir(0o700, exist_ok=True)
    return path


def lock(name: str) -> FileLock:
    """Makes the user's commands take turns."""
    return FileLock(home("locks") / name)


class Private(Model):
    """A JSON file that only its owner can read."""

    @classmethod
    def load(cls, path: Path) -> Self | None:
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            # Pydantic's own message would quote the secrets.
            raise CorruptError(f"{path} is damaged; restore or delete it") from None

    def save(self, path: Path) -> None:
        # Temporary files have mode 600 from their creation.
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            file.write(self.model_dump_json(indent=2))
        Path(file.name).replace(path)
