from evdata.core.words import counted


def test_one_of_a_thing_is_singular():
    said = [counted(count, noun) for count in (0, 1, 1200.0) for noun in ("box", "hot pixel")]
    assert said == [
        *("0 boxes", "0 hot pixels", "1 box", "1 hot pixel"),
        *("1,200 boxes", "1,200 hot pixels"),
    ]
