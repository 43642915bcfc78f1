"""Loopback servers: static files, and a stand-in for the Hugging Face Hub.

The stand-in follows the Hub's API as its client, huggingface_hub, documents and uses it. Large
files go through Git LFS's basic transfer; Xet is not covered.
"""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_dummy"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = unquote(urlsplit(self.path).path)
        self.server.site.requests.append((self.command, path, self.headers.get("Authorization")))
        status, body, headers = (*self.server.site.answer(self, path), {})[:3]
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        span = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if status == 200 and span and self.server.site.has_ranges:
            start = int(span[1]) if span[1] else max(len(data) - int(span[2]), 0)
            stop = min(int(span[2]) + 1, len(data)) if span[1] and span[2] else len(data)
            headers = {"Content-Range": f"bytes {start}-{stop - 1}/{len(data)}"}
            status, data = 206 if start < stop else 416, data[start:stop]
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_HEAD = do_POST = do_PUT = handle_any  # noqa: N815

    def log_message(self, *_):
        pass


@contextmanager
def serving(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.site, site.url, site.requests = site, f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield site
        finally:
            server.shutdown()


class Files:
    def __init__(self, folder, has_ranges=True):
        self.folder, self.has_ranges, self.busy = folder, has_ranges, 0

    def answer(self, request, path):
        if self.busy:
            self.busy -= 1
            return 429, b"", {"Retry-After": 0}
        file = self.folder / path.lstrip("/")
        return (200, file.read_bytes()) if file.is_file() else (404, b"")


class Hub:
    """One repository, lab/drones. Like the real one, it keeps large files on another host."""

    has_ranges = True

    def __init__(self, large_files):
        self.large_files, self.private, self.commits_allowed = large_files, None, 100
        self.history, self.uploads = [{".gitattributes": b""}], 0

    @property
    def head(self):
        return f"{len(self.history):040}"

    def answer(self, request, path):
        files, folder = self.history[-1], self.large_files.folder
        if request.command == "PUT":
            self.uploads += 1
            (folder / hashlib.sha256(request.body).hexdigest()).write_bytes(request.body)
            return 200, {}
        is_open = self.private is False and request.command != "POST"
        if request.headers.get("Authorization") != f"Bearer {TOKEN}" and not is_open:
            return 401, {"error": "Invalid username or password."}
        if path == "/api/repos/create":
            status = 200 if self.private is None else 409
            if self.private is None:
                self.private = json.loads(request.body)["visibility"] == "private"
            return status, {"url": f"{self.url}/datasets/lab/drones"}
        if path == "/api/validate-yaml":
            return 200, {}
        match path.removeprefix("/api").removeprefix("/datasets/lab/drones").split("/", 3):
            case [""]:
                return 200, {"id": "lab/drones", "private": self.private, "sha": self.head}
            case ["", "tree", _]:
                return 200, [{"type": "file", "path": p, "size": 0, "oid": ""} for p in files]
            case ["", "preupload", "main"]:
                return 200, {"files": list(map(self._mode, json.loads(request.body)["files"]))}
            case [".git", "info", "lfs", "objects/batch"]:
                upload = {"actions": {"upload": {"href": f"{self.url}/upload"}}}
                asked = json.loads(request.body)["objects"]
                objects = [o if (folder / o["oid"]).exists() else o | upload for o in asked]
                return 200, {"transfer": "basic", "objects": objects}
            case ["", "commit", "main"]:
                return self._commit(list(map(json.loads, request.body.splitlines())))
            case ["", "resolve", "main", name] if name in files:
                if isinstance(files[name], bytes):
                    return 200, files[name]
                return 302, b"", {"Location": f"{self.large_files.url}/{files[name]}"}
        return 404, {"error": "Entry not found"}, {"X-Error-Code": "EntryNotFound"}

    def _mode(self, file):
        mode = "regular" if base64.b64decode(file["sample"]).isascii() else "lfs"
        return {"path": file["path"], "uploadMode": mode, "shouldIgnore": False}

    def _commit(self, lines):
        if lines[0]["value"].get("parentCommit", self.head) != self.head:
            return 412, {"error": "A commit has happened since."}
        if len(self.history) > self.commits_allowed:
            return 429, {"error": "You have exceeded the rate limit for repository commits."}
        files = dict(self.history[-1])
        for line in lines[1:]:
            value = line["value"]
            is_large = line["key"] == "lfsFile"
            files[value["path"]] = value["oid"] if is_large else base64.b64decode(value["content"])
        self.history.append(files)
        url = f"{self.url}/datasets/lab/drones/commit/{self.head}"
        return 200, {"commitOid": self.head, "commitUrl": url}
