import pytest

from evdata import stages
from tests.support import raw_file, square_frames, video_file
from tests.tasks.drone_live.square import START_US, square_events, write_model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model") / "square.onnx")


@pytest.fixture
def clip(tmp_path):
    return raw_file(tmp_path / "clip.raw", square_events())


@pytest.fixture
def filmed(tmp_path, dataset, clip):
    """The recording `take`: the square's events, and 24 frames at 25 Hz from 20 ms on."""
    video = video_file(tmp_path / "clip.mp4", square_frames([None] * 24))
    stages.ingest(dataset, "take", [clip, video])
    stages.sync(dataset, offset_us=START_US + 20_000)
    return dataset


@pytest.fixture(scope="session")
def shaky(tmp_path_factory):
    """flight-02, filmed by a rig that shakes by a degree. Do not write to it."""
    folder = tmp_path_factory.mktemp("shaky") / "dataset"
    stages.simulate_drone(folder, flights=1, seconds=1, seed=1, shake_deg=1)
    return folder
