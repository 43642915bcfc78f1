"""The user's own Label Studio: one for all datasets, in an environment of its own."""

import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import httpx
import psutil
from pydantic import Field

from evdata.core import progress
from evdata.core.errors import ConflictError, NotReadyError
from evdata.review.home import Private, home, lock

VERSION = "1.23.2"
OWNER = "owner@localhost"
LOOPBACK = "127.0.0.1"
_USUAL_PORT = 8080
_START_LIMIT_S = 900
_STOP_LIMIT_S = 30
# Label Studio reads bare names such as HOST, PORT and DEBUG, so it inherits nothing else.
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "TEMP", "SYSTEMROOT", "LD_LIBRARY_PATH")


class Account(Private):
    email: str = OWNER
    password: str = Field(default_factory=lambda: secrets.token_urlsafe(18), repr=False)
    token: str = Field(default_factory=lambda: secrets.token_hex(20), repr=False)


class Server(Private):
    pid: int
    instance: str
    """In the process's environment, which tells it from a later one with the same number."""
    host: str
    port: int

    @property
    def url(self) -> str:
        return (
            f"http://{LOOPBACK if ip_address(self.host).is_unspecified else self.host}:{self.port}"
        )

    @property
    def link(self) -> str:
        """The address for people, who may be on other machines."""
        is_everywhere = ip_address(self.host).is_unspecified
        return f"http://{socket.gethostname()}:{self.port}" if is_everywhere else self.url

    def process(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if process.environ().get("EVDATA_INSTANCE") == self.instance:
                return process
        return None

    def is_listening(self) -> bool:
        """Whether the port is this server's, and not that of another program that took it."""
        with suppress(psutil.Error):
            return any(
                (open_socket.status, open_socket.laddr.port) == (psutil.CONN_LISTEN, self.port)
                for process in _family(self.process())
                for open_socket in process.net_connections("tcp")
            )
        return False


def account_path() -> Path:
    return home() / "account.json"


def account() -> Account:
    if not (found := Account.load(account_path())):
        (found := Account()).save(account_path())
    return found


def running() -> Server | None:
    server = _last()
    return server if server and server.is_listening() else None


def start(host: str, port: int | None) -> tuple[Server, bool]:
    """The server, and whether it was started just now."""
    with lock("server"):
        server = _last()
        is_new = server is None or server.process() is None
        if server is None or is_new:
            port = _free_port(host, port, server.port if server else _USUAL_PORT)
            server = _launch(_install(), host, port)
        elif (host, port or server.port) != (server.host, server.port):
            raise ConflictError(
                f"Label Studio is already serving on {server.host}:{server.port}; "
                "to move it, first run `evdata review serve --stop`"
            )
        _wait_until_ready(server)
        return server, is_new


def stop() -> bool:
    """Return whether it was running."""
    server = _last()
    processes = _family(server.process() if server else None)
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + _STOP_LIMIT_S
    while server and server.process() and time.monotonic() < deadline:
        time.sleep(0.05)
    return bool(processes)


def _last() -> Server | None:
    return Server.load(home() / "server.json")


def _family(process: psutil.Process | None) -> list[psutil.Process]:
    """On Windows, an environment's Python runs the real one as its child."""
    return [process, *process.children()] if process else []


def _install() -> Path:
    folder = home() / f"label-studio-{VERSION}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not ((folder / "complete").exists() and python.exists()):
        progress.say(f"installing Label Studio {VERSION} into {folder}")
        _uv("venv", "--allow-existing", "--python", sys.executable, str(folder))
        _uv("pip", "install", "--python", str(python), f"label-studio=={VERSION}")
        (folder / "complete").touch()
    return python


def _uv(*words: str) -> None:
    # From our own folder, so that the uv settings of the user's current project do not apply.
    command = [sys.executable, "-m", "uv", *words]
    done = subprocess.run(command, cwd=home(), capture_output=True, text=True, check=False)
    if done.returncode:
        raise NotReadyError(
            f"Label Studio did not install ({' '.join(done.stderr.split())[-300:]}); "
            "check the network, or use another server with --url"
        )


def _free_port(host: str, asked: int | None, usual: int) -> int:
    reason = None
    for port in [asked] if asked else [usual, 0]:
        try:
            with socket.create_server((host, port)) as probe:
                port = probe.getsockname()[1]
            # Label Studio moves on to another port when loopback's is taken, whatever its host.
            socket.create_server((LOOPBACK, port)).close()
            return port
        except OSError as error:
            reason = os.strerror(error.errno or 0)
    raise ConflictError(
        f"cannot serve on {host}:{asked or usual}: {reason}; change --host or --port"
    )


def _launch(python: Path, host: str, port: int) -> Server:
    progress.say("starting Label Studio, which takes a minute or two the first time")
    owner, instance = account(), secrets.token_hex(8)
    settings = {
        "BASE_DATA_DIR": str(home("data")),
        # Not on the command line, which every user of the machine can read.
        "USERNAME": owner.email,
        "PASSWORD": owner.password,
        "USER_TOKEN": owner.token,
        "DISABLE_SIGNUP_WITHOUT_LINK": "true",
        "CORS_ALLOW_ALL_ORIGINS": "false",
        "ALLOWED_HOSTS": f"{host},localhost" if ip_address(host).is_loopback else "*",
        "LOCAL_FILES_SERVING_ENABLED": "false",
        "COLLECT_ANALYTICS": "false",
        "LATEST_VERSION_CHECK": "false",
        "SENTRY_DSN": "",
        "FRONTEND_SENTRY_DSN": "",
    }
    environment = {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **{f"LABEL_STUDIO_{name}": value for name, value in settings.items()},
        "PYTHONPATH": str(Path(__file__).with_name("server_side")),
        "DJANGO_SETTINGS_MODULE": "evdata_studio",
        "EVDATA_INSTANCE": instance,
    }
    command = [str(python), "-m", "label_studio.server", "start", "--no-browser"]
    command += ["--enable-legacy-api-token", "--internal-host", host, "--port", str(port)]
    _log_path().touch(0o600)
    with _log_path().open("wb") as log:
        process = subprocess.Popen(
            command,
            cwd=home("data"),
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    server = Server(pid=process.pid, instance=instance, host=host, port=port)
    server.save(home() / "server.json")
    return server


def _wait_until_ready(server: Server) -> None:
    deadline = time.monotonic() + _START_LIMIT_S
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if (
                server.is_listening()
                and httpx.get(f"{server.url}/health/", trust_env=False).is_success
            ):
                return
        time.sleep(0.25)
        if server.process() is None:
            break
    stop()
    raise NotReadyError(f"Label Studio did not start; the cause is in {_log_path()}")


def _log_path() -> Path:
    return home() / "server.log"
