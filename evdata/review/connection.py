"""Which server a dataset is reviewed on, and with which token.

Both are kept in the user's folder. A dataset names no server, so one that came from somebody else
cannot draw a token anywhere.
"""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
from pydantic import Field, SecretStr

from evdata.core.errors import FormatError, NotReadyError
from evdata.core.model import digest
from evdata.review import server
from evdata.review.home import Private, home
from evdata.review.studio import Studio
from evdata.store.dataset import Dataset

_PAGE_PATH = re.compile(r"/(projects|user|organization)(/.*)?$")


class _Login(Private):
    url: str
    token: str = Field(repr=False)


class _Choice(Private):
    url: str


def dataset_id(dataset: Dataset) -> str:
    """The same at every version, and after the dataset has moved."""
    return digest(dataset.history.root(1))


@contextmanager
def connect(dataset: Dataset | None, url: str | None, token: SecretStr | None) -> Iterator[Studio]:
    """The given server, else the one last used for the dataset, else the user's own."""
    if token and not url:
        raise FormatError("--token needs --url, the address of the server that it belongs to")
    choice = _Choice.load(_choice_path(dataset)) if dataset is not None else None
    address = _address(url) if url else choice.url if choice else None
    own = server.running()
    if address is None or (own and address in (own.url, own.link)):
        if own is None:
            raise NotReadyError("Label Studio is not running; start it with `evdata review serve`")
        # Nothing is remembered by address, since another program may have that port tomorrow.
        key = _checked(token.get_secret_value()) if token else server.account().token
        with closing(Studio(own.url, key, own.link)) as studio:
            if dataset is not None:
                use_own_server(dataset)
            yield studio
        return
    path = home("tokens") / f"{digest(address)}.json"
    key = token.get_secret_value() if token else _known_token(address, _Login.load(path))
    login = _Login(url=address, token=_checked(key))
    with closing(Studio(address, login.token)) as studio:
        login.save(path)
        if dataset is not None:
            _Choice(url=address).save(_choice_path(dataset))
        yield studio


def use_own_server(dataset: Dataset) -> None:
    _choice_path(dataset).unlink(missing_ok=True)


def _choice_path(dataset: Dataset) -> Path:
    return home("datasets") / f"{dataset_id(dataset)}.json"


def _known_token(address: str, stored: _Login | None) -> str:
    """The environment's token goes only to its own server: the one named beside it, or else the
    first that it is used for."""
    exported = os.environ.get("LABEL_STUDIO_API_KEY", "").strip()
    if exported_url := os.environ.get("LABEL_STUDIO_URL"):
        belongs_here = _address(exported_url) == address
    else:
        logins = [*map(_Login.load, home("tokens").glob("*.json")), server.account()]
        belongs_here = not stored and all(each and each.token != exported for each in logins)
    if exported and belongs_here:
        return exported
    if stored:
        return stored.token
    raise NotReadyError(
        f"no token for {address}; copy one from its Account & Settings page, and give --token"
    )


def _checked(token: str) -> str:
    if not re.fullmatch(r"[\w.=-]+", token.strip(), re.ASCII):
        raise FormatError("the token holds characters that no token has; copy it again")
    return token.strip()


def _address(url: str) -> str:
    """One spelling for each server, also from the address of one of its pages."""
    try:
        parsed = httpx.URL(url.strip())
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.userinfo:
        raise FormatError("write the server's address as https://HOST[:PORT], with no password")
    path = _PAGE_PATH.sub("", parsed.path)
    return str(parsed.copy_with(path=path, query=None, fragment=None)).rstrip("/")
