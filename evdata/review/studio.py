"""The calls that review makes to a Label Studio, with its failures as one-line errors."""

import itertools
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from json import JSONDecodeError
from pathlib import Path
from typing import Any, TypeVar

import httpx
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError

from evdata.core.errors import EvdataError, NotReadyError, one_line

_Answer = TypeVar("_Answer")

_TIMEOUT = httpx.Timeout(300, connect=15)
_PAGE_SIZE = 100
_THIS_MACHINE = re.compile(r"localhost|127\.[\d.]+|::1")
_UPLOAD_PREFIX = re.compile(r".*/[0-9a-f]{8}-")


class StudioError(EvdataError):
    """The server cannot be reached, or refuses a request."""


class Studio:
    def __init__(self, url: str, token: str, link: str | None = None) -> None:
        self.url, self.link = url, link or url
        # Neither a proxy nor a redirect may carry the token to another machine.
        is_local = _THIS_MACHINE.fullmatch(httpx.URL(url).host) or link
        self._http = httpx.Client(timeout=_TIMEOUT, trust_env=not is_local, follow_redirects=False)
        self._sdk: Any = None
        try:
            # A blind retry could import a task twice.
            self._sdk = self._call(
                lambda: LabelStudio(
                    base_url=url, api_key=token, httpx_client=self._http, max_retries=0, timeout=300
                )
            )
            self.user: str = self._json("GET", "current-user/whoami")["email"]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._http.close()

    @cached_property
    def emails(self) -> dict[int, str]:
        return {user.id: user.email for user in self._call(self._sdk.users.list)}

    def projects(self) -> list[Any]:
        found = self._call(lambda: list(self._sdk.projects.list(page_size=_PAGE_SIZE)))
        return sorted(found, key=lambda project: project.id)

    def create_project(self, **settings: Any) -> Any:
        return self._call(lambda: self._sdk.projects.create(**settings))

    def configure(self, project: int, config: str) -> Any:
        return self._call(lambda: self._sdk.projects.update(project, label_config=config))

    def tasks(self, project: int) -> Iterator[dict[str, Any]]:
        """With their annotations and drafts, a page at a time."""
        query = {"project": project, "fields": "all", "page_size": _PAGE_SIZE, "resolve_uri": False}
        for page in itertools.count(1):
            answer = self._json("GET", "tasks/", params=query | {"page": page})
            yield from answer["tasks"]
            if page * _PAGE_SIZE >= answer["total"]:
                return

    def add_task(self, project: int, task: dict[str, Any]) -> None:
        """The task and its predictions arrive together or not at all."""
        self._call(lambda: self._sdk.projects.import_tasks(project, request=[task]))

    def delete_task(self, task: int) -> None:
        self._call(lambda: self._sdk.tasks.delete(str(task)))

    def uploads(self, project: int) -> dict[str, str]:
        """The address of each file that this user uploaded, by its name."""
        files = self._call(lambda: self._sdk.files.list(project, all_=True))
        return {_UPLOAD_PREFIX.sub("", file.file): self._served_at(file.file) for file in files}

    def upload(self, project: int, video: Path) -> str:
        """Return the address from which pages can play it."""
        answer = self._json(
            "POST",
            f"projects/{project}/import",
            params={"commit_to_project": False},
            files={video.name: (video.name, video.read_bytes(), "video/mp4")},
        )
        if "file_upload_ids" not in answer:  # the paid editions import in the background
            return self.uploads(project)[video.name]
        uploaded = self._call(lambda: self._sdk.files.get(answer["file_upload_ids"][0]))
        return self._served_at(uploaded.file)

    def _served_at(self, stored: str) -> str:
        return f"{httpx.URL(self.url).path.rstrip('/')}/data/{stored}"

    def _json(self, method: str, path: str, **options: Any) -> Any:
        """For what the SDK lacks, or would read into much slower models."""

        def request() -> Any:
            headers = self._sdk.get_auth_headers()
            answer = self._http.request(
                method, f"{self.url}/api/{path}", headers=headers, **options
            )
            if not answer.is_success:
                raise ApiError(status_code=answer.status_code, body=answer.text)
            return answer.json()

        return self._call(request)

    def _call(self, request: Callable[[], _Answer]) -> _Answer:
        try:
            try:
                return request()
            except ApiError as error:
                if error.status_code != httpx.codes.UNAUTHORIZED or self._sdk is None:
                    raise
                # A personal token's short-lived stand-in can lapse during a long upload.
                self._sdk.get_auth_headers(refresh=True)
                return request()
        except ApiError as error:
            raise self._refusal(error) from None
        except httpx.TransportError as error:
            raise NotReadyError(
                f"cannot reach Label Studio at {self.url} ({one_line(error) or 'timed out'}); "
                "check that it runs, and run this again"
            ) from None
        except JSONDecodeError:
            raise StudioError(
                f"{self.url} does not answer like Label Studio; check --url"
            ) from None

    def _refusal(self, error: ApiError) -> StudioError:
        status = error.status_code or 0
        if status == httpx.codes.UNAUTHORIZED:
            return StudioError(
                f"{self.url} refused the token, which is wrong or has expired; run this again "
                "with --url and a new --token, and it goes on from where it stopped"
            )
        if httpx.codes.is_redirect(status):
            return StudioError(f"{self.url} redirects elsewhere; give its final address as --url")
        if not hasattr(self, "user"):
            return StudioError(f"{self.url} answers {status}, not like Label Studio; check --url")
        reason = " ".join(str(error.body).split())[:300]
        return StudioError(f"{self.url} answered {status} ({reason}); see the server's log")
