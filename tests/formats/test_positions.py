import numpy as np
import pytest

import evdata
from evdata import stages
from evdata.formats.positions import read_positions
from evdata.formats.registry import recognise
from tests.support import real


@pytest.mark.parametrize(
    "text",
    [
        "Timestamp,X,Y,Z\n12.0,0.5,-1.25,0.3\n12.005,0.51,-1.2,0.31\n",
        "12.0 0.5 -1.25 0.3\n12.005 0.51 -1.2 0.31\n",
        "Flight 7\n\nt;x;y;z\n12,0;0,5;-1,25;0,3\n\n12,005;0,51;-1,2;0,31\n",
        "z [mm],y [cm],x (m),frame,time [ms]\n300,-125,0.5,1,12000\n310,-120,0.51,2,12005\n",
        "t,pos_x,pos_y,pos_z\n12000000,0.5,-1.25,0.3\n12005000,0.51,-1.2,0.31\n",
    ],
)
def test_one_flight_however_it_is_written(tmp_path, text):
    (path := tmp_path / "flight.csv").write_text(text)
    assert recognise(path).name == "position text"
    rows = read_positions(path)
    assert rows["t"].tolist() == [12_000_000, 12_005_000]
    np.testing.assert_allclose(rows["position"], [[0.5, -1.25, 0.3], [0.51, -1.2, 0.31]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,x,y,z\n0,0.5,1,1\n5,0.6,1,1\n", "give --time-unit"),
        ("t,x,y,z\n0.1,0.5,1,1\n5.6,0.6,1,1\n", "give --time-unit"),
        ("t,x_in,y_in,z_in\n0.1,0.5,1,1\n0.11,0.6,1,1\n", "use m, cm or mm"),
        ("t,x,y,z\n0.1,0.5,1,1\n0.11,0.6,lost,1\n", "line 3"),
        ("t,x,y,z\ns,mm,mm,mm\n0.1,0.5,1.5,1.5\n", "name them on the line above"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, dataset, text, message):
    (path := tmp_path / "flight.csv").write_text(text)
    with pytest.raises(evdata.EvdataError, match=message):
        stages.ingest(dataset, "flight", [path])


def test_events_stay_events(tmp_path):
    (path := tmp_path / "events.txt").write_text("0.001 3 4 1\n0.002 5 6 0\n")
    assert recognise(path).name == "event text"


def test_a_real_flight_is_ingested(dataset):
    path = real("ball_flights/015.csv")
    stages.ingest(dataset, "flight", [path])
    rows, table = (
        evdata.open(dataset)["flight"]["positions"].rows,
        np.genfromtxt(path, delimiter=","),
    )
    np.testing.assert_allclose(rows["t"], table[1:, 0] * 1e6, rtol=0, atol=0.51)
    np.testing.assert_allclose(rows["position"], table[1:, 1:])
