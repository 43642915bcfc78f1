import pytest

from evdata import stages


@pytest.fixture(scope="session")
def forests(tmp_path_factory):
    """Three short flights, of which forest-003 is for validation. Tests leave it as it is."""
    folder = tmp_path_factory.mktemp("forests") / "dataset"
    stages.simulate_forest(folder, flights=3, seconds=1.5, trees="birches")
    stages.split(folder, val="forest-003")
    return folder
