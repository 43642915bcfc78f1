"""The server's defaults, and where credentials may go."""

import os
import stat
import threading
from base64 import urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import psutil
import pytest

from evdata import EvdataError, stages
from evdata.review import server
from evdata.review.home import home
from tests.support import command


@pytest.fixture
def other_machine(served, tmp_path, monkeypatch):
    """A user to whom the test's server is somebody else's."""
    monkeypatch.setenv("EVDATA_REVIEW_HOME", str(tmp_path / "elsewhere"))


@pytest.fixture
def stranger():
    """A web server that is no Label Studio, and the Authorization headers that it got."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.headers["Authorization"])
            self.send_response(307 if self.path.startswith("/moved") else 200)
            self.send_header("Location", "/")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as web:
        threading.Thread(target=web.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{web.server_port}", heard
        web.shutdown()


def test_the_server_is_on_loopback_and_closed_to_strangers(owner):
    process = server.running().process()
    sockets = process.net_connections("tcp")
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    with httpx.Client(base_url=owner.url, trust_env=False, timeout=120) as browser:
        assert "password" in browser.get("/", follow_redirects=True).text
        assert browser.get("/api/projects/").status_code == 401
        assert browser.get("/heidi-tips/").content == b""
        form = {"email": "a@example.com", "password": "long enough 1"}
        form["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
        assert browser.post("/user/signup/", data=form).status_code == 403
    assert stages.review_serve().status == "unchanged"
    with pytest.raises(EvdataError, match=r"already serving.*--stop"):
        stages.review_serve(port=server.running().port + 1)


def test_credentials_are_in_one_private_file_only(served, owner, labelled):
    pushed = command("review", "push", labelled, "--url", owner.url, "--token", owner.token)
    owner.submit(owner.tasks(pushed.stdout)[0])
    stages.review_pull(labelled)
    texts = [served.stdout, served.stderr, pushed.stdout, pushed.stderr]
    texts += server.running().process().cmdline()
    files = [home() / "server.log", *labelled.rglob("*.json")]
    everything = "".join([*texts, *(file.read_text() for file in files)])
    assert server.account().token not in everything
    assert server.account().password not in everything
    assert stat.S_IMODE(server.account_path().stat().st_mode) == 0o600
    assert stat.S_IMODE(home().stat().st_mode) == 0o700


@pytest.mark.usefixtures("other_machine")
def test_an_existing_server_is_remembered_with_a_personal_token(owner, labelled, monkeypatch):
    with pytest.raises(EvdataError, match="start it with `evdata review serve`"):
        stages.review_push(labelled)
    person = owner.invite()
    with monkeypatch.context() as patch:
        patch.setenv("LABEL_STUDIO_API_KEY", person.call("POST", "token/")["token"] + "\n")
        assert (
            person.email in stages.review_serve(labelled, url=f"{owner.url}/projects/?a=1").summary
        )
    person.submit(owner.tasks(stages.review_push(labelled)["links"]["anyone"])[0])
    assert stages.review_status(labelled)["authors"] == {person.email: 1}
    (stored,) = home("tokens").iterdir()
    assert stat.S_IMODE(stored.stat().st_mode) == 0o600


@pytest.mark.usefixtures("other_machine")
def test_a_token_goes_to_no_other_server(owner, stranger, monkeypatch):
    url, heard = stranger
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", owner.token)
    monkeypatch.setenv("HTTP_PROXY", url)
    stages.review_serve(url=owner.url)
    with pytest.raises(EvdataError, match="no token for"):
        stages.review_serve(url=url)
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", "unused")
    monkeypatch.setenv("LABEL_STUDIO_URL", owner.url)
    with pytest.raises(EvdataError, match="no token for"):
        stages.review_serve(url=url)
    assert heard == []


def test_a_program_that_took_the_port_gets_no_token(stranger, labelled, tmp_path, monkeypatch):
    url, heard = stranger
    monkeypatch.setenv("EVDATA_REVIEW_HOME", str(tmp_path / "home"))
    left = server.Server(
        pid=os.getpid(), instance="gone", host="127.0.0.1", port=httpx.URL(url).port
    )
    left.save(home() / "server.json")
    with pytest.raises(EvdataError, match="not running"):
        stages.review_push(labelled)
    assert stages.review_serve(stop=True).status == "unchanged"
    with pytest.raises(EvdataError, match="cannot serve on"):
        stages.review_serve(port=left.port)
    assert heard == []


JWT_PARTS = b'{"alg": "HS256"}', b'{"exp": 1, "token_type": "refresh"}', b"signature"
EXPIRED = ".".join(urlsafe_b64encode(part).decode().rstrip("=") for part in JWT_PARTS)


@pytest.mark.parametrize(
    ("url", "token", "message"),
    [
        ("{}", "secret", "like Label Studio"),
        ("{}/moved", "secret", "redirects"),
        ("{}", EXPIRED, "has expired"),
        ("{}", "sec ret", "copy it again"),
        ("localhost", "secret", "https://HOST"),
        (None, "secret", "needs --url"),
    ],
)
def test_a_wrong_address_or_token_is_named(stranger, tmp_path, monkeypatch, url, token, message):
    monkeypatch.setenv("EVDATA_REVIEW_HOME", str(tmp_path))
    with pytest.raises(EvdataError, match=message) as error:
        stages.review_serve(url=url and url.format(stranger[0]), token=token)
    assert token not in str(error.value)
    assert len(stranger[1]) <= 1
    assert not any(home("tokens").iterdir())
