import json

import numpy as np
import pytest

from evdata import EvdataError, stages
from evdata.tasks.drone import power
from evdata.tasks.drone.studies.cameras import Film, event_camera, exposure_us, rgb_camera
from evdata.tasks.drone.studies.passes import passes


def film_of(reflectances, step_us):
    """Each grey picture for one step, around the instant 0."""
    times = step_us * (np.arange(len(reflectances)) - len(reflectances) // 2)
    return Film(times, np.repeat(np.float32(reflectances)[..., None], 3, axis=-1))


def linear(picture):
    return (picture / 255) ** 2.2


def test_rgb_noise_is_that_of_the_photons_counted():
    film = film_of(np.full((3, 64, 64), 0.5), 20_000)
    for lux, pixel_um in ((10, 4.86), (40, 2.43), (100, 2)):
        # Photons in a lux on a square micrometre, then the lens, the efficiency and the filter.
        electrons = lux * 0.5 * 4090 * pixel_um**2 / 16 * 0.6 / 3 * 0.03
        reds = linear(rgb_camera(film, lux, pixel_um, 30_000, seed=0)[2:-2:2, 2:-2:2, 0])
        assert reds.mean() == pytest.approx(0.18, rel=0.03)
        assert reds.std() / reds.mean() == pytest.approx(
            (electrons + 4) ** 0.5 / electrons, rel=0.1
        )


def test_rgb_blur_is_speed_times_exposure():
    pictures = np.full((41, 16, 64), 0.5)
    for number, picture in enumerate(pictures):
        picture[:, 12 + number :] = 0.1  # an edge at 1 px/ms
    film = film_of(pictures, 1000)
    for lux, longest_us in ((100, 30_000), (100, 10_000), (1000, 30_000)):
        profile = linear(rgb_camera(film, lux, 4.86, longest_us, seed=0)).mean(axis=(0, 2))
        share = (profile - profile[-8:].mean()) / (profile[:8].mean() - profile[-8:].mean())
        length = exposure_us(film, lux, 4.86, longest_us) / 1000
        assert ((share > 0.1) & (share < 0.9)).sum() == pytest.approx(0.8 * length, abs=2.5)


def test_event_pixels_lag_and_fire_at_random_in_the_dark():
    step = film_of(np.repeat([0.2, 0.8], 200)[:, None, None] * np.ones((16, 16)), 100)
    delays = [np.median(event_camera(step, lux, seed=0).t) for lux in (10_000, 100, 10)]
    assert delays[0] < 100 < 400 < delays[1] < 1500 < 4000 < delays[2]
    still = film_of(np.full((3, 64, 64), 0.5), 500_000)
    rates = [len(event_camera(still, lux, seed=0)) / 64**2 for lux in (50_000, 10)]
    assert rates == pytest.approx([0.1, 10], rel=0.2)


def test_a_pass_has_its_box_and_its_speed():
    ((film, (box,)),) = passes([1500], np.random.default_rng(0))

    def drone_at(t):
        picture = film.reflectances[np.flatnonzero(film.times == t)[0]]
        return np.argwhere(np.abs(picture - film.reflectances[0]).max(axis=-1) > 0.02)[:, ::-1]

    low, high = drone_at(0).min(axis=0), drone_at(0).max(axis=0) + 1
    np.testing.assert_allclose([*low, *high - low], [box[side] for side in "xywh"], atol=2)
    travel = np.linalg.norm(drone_at(film.times[-1]).mean(axis=0) - drone_at(0).mean(axis=0))
    assert travel == pytest.approx(1500 * film.times[-1] / 1e6, abs=1)


def check_outputs(result, folder, name):
    assert json.loads((folder / f"{name}.json").read_text())["rows"] == result["rows"]
    assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_the_light_study_scores_each_camera_in_each_condition(tmp_path):
    result = stages.study_light(
        out=tmp_path, lux="100,5", speeds=300, rgb_pixels_um=3, passes=1, steps=2
    )
    assert [(row["lux"], row["speed"]) for row in result["rows"]] == [(5, 300), (100, 300)]
    assert list(result["rows"][0]["map50"]) == ["events", "RGB 3 µm, 33 ms", "RGB 3 µm, 4 ms"]
    check_outputs(result, tmp_path, "light")


def test_the_window_study_scores_every_window_on_the_same_boxes(flights, tmp_path):
    options = {"out": tmp_path, "labels": "truth.events", "steps": 1, "frames": 20}
    with pytest.raises(EvdataError, match="evdata split"):
        stages.study_window(flights, **options)
    stages.split(flights, val="flight-42")
    result = stages.study_window(flights, windows_ms=[0.2, 50], **options)
    short, long = result["rows"]
    assert short["boxes"] == long["boxes"] > 15
    assert short["visible_share"] < long["visible_share"] == 1
    assert long["events_per_frame"] == pytest.approx(250 * short["events_per_frame"], rel=0.3)
    assert json.loads((tmp_path / "50ms/run.json").read_text())["window_us"] == 50_000
    check_outputs(result, tmp_path, "window")


def test_the_batch_study_gives_energy_only_where_it_is_reported(clip, model, tmp_path, monkeypatch):
    monkeypatch.setattr(power, "SYSFS", tmp_path)
    monkeypatch.setattr(power, "_nvml", dict)
    options = {"weights": model, "out": tmp_path, "sizes": "1,4", "seconds_each": 0.2}
    result = stages.study_batch(clip, **options)
    assert "not reported" in result.summary
    one, four, skipping = result["rows"]
    assert (one["batch"], four["batch"], skipping["sees"]) == (1, 4, "active parts")
    assert four["latency_ms"] == pytest.approx(100 + four["batch_ms"], abs=0.1)

    (monitor := tmp_path / "bus/i2c/drivers/ina3221x/7-0040/iio:device0").mkdir(parents=True)
    (monitor / "rail_name_0").write_text("VDD_IN\n")
    (monitor / "in_power0_input").write_text("15000000\n")
    result = stages.study_batch(clip, **options)
    watts = [row["mj_per_frame"]["Jetson"] * row["frames_per_s"] / 1000 for row in result["rows"]]
    assert 14_900 < min(watts) < 30_000
    check_outputs(result, tmp_path, "batch")


def test_the_shake_study_shows_the_fit_or_says_why_there_is_none(shaky, clip, tmp_path):
    result = stages.study_shake(shaky, "flight-02", out=tmp_path)
    assert result["rows"][0]["lit_after"] < 0.85 * result["rows"][0]["lit_before"]
    check_outputs(result, tmp_path, "shake")
    with pytest.raises(EvdataError, match="has no gyroscope"):
        stages.study_shake(clip, out=tmp_path)
