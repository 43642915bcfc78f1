import pytest

from evdata import stages


@pytest.fixture(scope="session")
def shaky(tmp_path_factory):
    """flight-02, filmed by a rig that shakes by a degree. Do not write to it."""
    folder = tmp_path_factory.mktemp("shaky") / "dataset"
    stages.simulate_drone(folder, flights=1, seconds=1, seed=1, shake_deg=1)
    return folder
