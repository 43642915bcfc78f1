import shutil

import pytest

import evdata
from benchmarks.versions_s3 import s3_server
from evdata import stages
from tests.publish.servers import TOKEN, Files, Hub, serving


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EVDATA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def tagged(pair):
    recording = evdata.open(pair)["take"]
    for stream, t in ("events", 5_000_100), ("rgb", recording["rgb"].times[3]):
        recording.write_labels(stream, evdata.make_boxes(t=t, x=1, y=2, w=3, h=4), ["drone"])
    stages.tag(pair, "v1")
    return f"{pair}@v1"


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    pytest.importorskip("s3fs")
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's `weed` on PATH, from conda-forge's seaweedfs")
    with s3_server(tmp_path_factory.mktemp("s3")) as url:
        yield url


@pytest.fixture
def hub(tmp_path, monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    (tmp_path / "lfs").mkdir()
    with serving(Files(tmp_path / "lfs")) as large_files, serving(Hub(large_files)) as site:
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setattr(constants, "ENDPOINT", site.url)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield site
