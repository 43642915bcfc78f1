"""A dataset stored in each format version keeps opening. The archives are never made again."""

import tarfile
from pathlib import Path

import numpy as np

import evdata
from evdata import Events, stages


def test_format_1(dataset):
    with tarfile.open(Path(__file__).with_name("format-1.tar.gz")) as archive:
        archive.extractall(dataset, filter="data")
    stages.verify(dataset)
    take, n = evdata.open(dataset)["take"], np.arange(20_000)
    assert take["events"].window(0, 10**6) == Events(n * 5, n % 64, n % 48, n % 2, (64, 48))
    assert take["triggers"].rows.tolist() == [(500, 1, 1)]
    assert take["rgb"].times.tolist() == [1000, 41_000, 81_000]
    assert take["rgb"][2][16, 24].max() < 50
    np.testing.assert_allclose(take["depth"][1], 1.501, 1e-6)
    assert take.labels["rgb"].boxes["x"].tolist() == [8, 12, 17]
    assert evdata.open(f"{dataset}@v1")["take"].labels["rgb"].boxes["x"].tolist() == [8, 12]
    assert (take.rig["events"].focal, take.meta, take.split) == ((50, 50), {"day": "tue"}, "train")
