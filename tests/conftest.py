import shutil

import pytest

from evdata import stages
from tests.support import random_events, raw_file, square_frames, video_file

_WITH_A_SERVER = "review", "publish"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture run in one process, and the slowest start first."""
    for item in items:
        folder = item.path.parent.name
        group = folder if folder in _WITH_A_SERVER else f"{folder}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: item.path.stem != "test_demo" and item.path.parent.name != "review")


@pytest.fixture
def dataset(tmp_path):
    """Where a test's dataset goes. Nothing is there yet."""
    return tmp_path / "dataset"


@pytest.fixture
def pair(tmp_path, dataset):
    """A dataset whose recording `take` has 1 s of noise events and 25 frames, on two clocks."""
    events = random_events(0, 3000, (160, 120), span_us=1_000_000, start=5_000_000)
    video = video_file(tmp_path / "take.mp4", square_frames([(10 + 4 * n, 50) for n in range(25)]))
    stages.ingest(dataset, "take", [raw_file(tmp_path / "take.raw", events), video])
    return dataset


@pytest.fixture(scope="session")
def _flights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flights") / "dataset"
    stages.simulate_drone(folder, flights=2, seconds=3, seed=40)
    return folder


@pytest.fixture
def flights(_flights, dataset):
    """Two simulated recordings, flight-41 and flight-42, not yet synced."""
    return shutil.copytree(_flights, dataset)
