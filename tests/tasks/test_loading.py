import pickle

import numpy as np
import pytest
import torch

import evdata
from evdata import EvdataError, Events, make_boxes, stages
from evdata.represent import Custom, EventMask, Histogram, Preview, StackedHistogram, View
from evdata.represent.filters import Refractory
from evdata.tasks.loading import Augment, Samples, SequenceDataset, WindowDataset, collate
from evdata.tasks.loading.parcel import Parcel
from tests.support import random_events, raw_file

SIZE, PERIOD = (96, 64), 16_667
TIMES = np.r_[1:31, 60:90] * PERIOD
EMPTY = 10
EVERYTHING = Augment(
    crop=(48, 40), on_object=0.7, zoom=1.5, flip_x=True, flip_y=True, swap_polarity=True
)


def moving_box(seed):
    """60 Hz labels with a gap of 500 ms and one empty frame. Each box is filled with events."""
    t = np.delete(TIMES, EMPTY)
    boxes = make_boxes(t=t, x=10 + seed + t // PERIOD // 2, y=20, w=16, h=10, track_id=seed)
    rows, columns = np.mgrid[:10, :16].reshape(2, -1)
    x, y = (boxes["x"][:, None] + columns).ravel(), (boxes["y"][:, None] + rows).ravel()
    return Events(np.repeat(t, 160), x, y, np.ones(len(x)), SIZE), boxes


def add(dataset, name, events, boxes=None, classes=("drone",)):
    stages.ingest(dataset, name, raw_file(dataset.parent / f"{name}.raw", events))
    if boxes is not None:
        evdata.open(dataset)[name].write_labels("events", boxes, classes, times=TIMES)


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    location = tmp_path_factory.mktemp("loading") / "dataset"
    for seed, name in enumerate("abc"):
        add(location, name, *moving_box(seed))
    stages.split(location, val="c")
    return evdata.open(location)


def windows(dataset, representation=None, **options):
    return WindowDataset(Samples(dataset, "train"), representation or Histogram(), 1000, **options)


def sequences(dataset, **options):
    return SequenceDataset(Samples(dataset, "train", every_us=PERIOD), Histogram(), **options)


def instants(batch):
    return list(zip(batch["recording"], batch["t"].tolist(), strict=True))


def same(a, b):
    return all(np.array_equal(a[key], b[key]) for key in a | b)


def test_a_gap_in_the_labels_is_skipped_and_an_empty_frame_is_a_negative(three):
    items = list(WindowDataset(Samples(three, "val"), Histogram()))
    assert [item["t"] for item in items] == TIMES.tolist()
    assert [len(item["boxes"]) for item in items] == [int(n != EMPTY) for n in range(60)]
    assert all(item["is_labelled"] for item in items)
    expected = three["c"]["events"].render(Histogram(), TIMES[3] - 16_666, TIMES[3] + 16_667)
    assert np.array_equal(items[3]["events"], expected)


def test_regular_instants_keep_unlabelled_apart_from_empty(three):
    items = list(WindowDataset(Samples(three, "val", every_us=PERIOD), Histogram()))
    assert [item["t"] for item in items] == (np.arange(1, 90) * PERIOD).tolist()
    assert [item["t"] for item in items if item["is_labelled"]] == TIMES.tolist()
    empty, unlabelled = items[EMPTY], items[40]
    assert (empty["is_labelled"], unlabelled["is_labelled"]) == (True, False)
    assert empty["boxes"].shape == unlabelled["boxes"].shape == (0, 4)
    assert torch.equal(empty["events"], torch.zeros(2, 64, 96, dtype=torch.uint8))


@pytest.mark.parametrize("step", [5000, 50_000, 1e6 / 7])
def test_instants_are_evenly_spaced_and_labelled_wherever_they_can_be(three, step):
    samples = Samples(three, "val", every_us=step)
    assert np.abs(np.diff([sample.t for sample in samples]) / step - 1).max() <= 0.5
    assert sum(sample.is_labelled for sample in samples) >= min(60, 0.9e6 / step)


def test_a_clip_with_quiet_ends_and_no_labels_gives_five_bins(dataset):
    events = random_events(0, 3000, SIZE, span_us=800_000, start=100_000)
    add(dataset, "clip", events)
    samples = Samples(evdata.open(dataset), label_set=None, every_us=200_000)
    counts = [int(item["events"].sum()) for item in WindowDataset(samples, Histogram())]
    assert counts == np.bincount(events.t // 200_000, minlength=5).tolist()


@pytest.mark.parametrize("view", [None, View(crop=(4, 2, 80, 56), scale=0.5)])
@pytest.mark.parametrize(
    "augment", [None, EVERYTHING, Augment(flip_x=True), Augment(crop=(99, 33))]
)
def test_boxes_stay_on_their_events(three, view, augment):
    checked = 0
    for batch in windows(three, EventMask(view=view), augment=augment).loader():
        for x, y, w, h in batch["boxes"].tolist():
            rows, columns = np.nonzero(batch["events"][0, 0].numpy())
            hull = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            np.testing.assert_allclose(hull, [x, y, x + w, y + h], atol=1.3 if view else 0.51)
            checked += 1
    assert checked > 60


def test_every_change_is_drawn_and_zooming_keeps_counts(three):
    batch = next(iter(windows(three, augment=EVERYTHING).loader(120)))
    assert batch["events"].shape == (120, 2, 40, 48)
    assert batch["events"].max() == 1
    assert (batch["events"].sum((2, 3)) > 0).sum(0).min() > 30
    assert 20 < batch["boxes"][:, 2].max() <= 24
    pictures = windows(three, Preview(), augment=EVERYTHING)
    assert pictures[0]["events"].shape == (3, 40, 48)


def test_events_are_dropped_and_noise_is_added_in_half_of_the_samples():
    events, random = random_events(0, 4000, SIZE, span_us=1_000_000), np.random.default_rng(0)
    for augment, extreme in (Augment(drop=0.5), 2000), (Augment(noise_hz=1), 4000 + 96 * 64):
        changed = [augment.draw_sensor(random)(events, random) for _ in range(200)]
        counts = np.array([len(each) for each in changed])
        assert 80 < sum(each == events for each in changed) < 120
        assert counts[np.abs(counts - 4000).argmax()] == pytest.approx(extreme, rel=0.05)
        for each in changed[:20]:
            fewer, more = sorted([each, events], key=len)
            assert (Histogram()(fewer) <= Histogram()(more)).all()
            assert (np.diff(each.t) >= 0).all()


@pytest.mark.parametrize("seed", range(10))
def test_crops_take_each_pixel_from_the_nearest_one(seed):
    random, events = np.random.default_rng(seed), random_events(seed, 9000, SIZE)
    augment, frame = Augment(crop=(50, 70), zoom=3, flip_x=True, flip_y=True), Histogram()(events)
    places = augment.draw_placements(
        random, SIZE, np.empty((0, 2)), random.random((3, 2)) * SIZE, 5
    )
    padded = np.pad(frame, ((0, 0), (300, 300), (300, 300)))
    for image, scale, shift in zip(places.cut(frame), places.scale, places.shift, strict=True):
        x, y = (
            np.floor((np.arange(n) + 0.5 - b) / a).astype(int)
            for n, a, b in zip((50, 70), scale, shift, strict=True)
        )
        assert np.array_equal(image, padded[:, y[:, None] + 300, x + 300])
    assert np.array_equal(places.render(Histogram(), events), places.cut(frame)[0])


def test_counts_filters_and_a_least_number_of_events_apply(three):
    samples = Samples(three, "val")
    assert WindowDataset(samples, Histogram(), count=200, align="end")[5]["events"].sum() == 200
    quiet = WindowDataset(samples, Histogram(), 1000, filters=[Refractory(20_000, restart=True)])
    assert [quiet[n]["events"].sum() for n in range(3)] == [160, 10, 0]
    assert [len(windows(three, min_events=n)[0]["boxes"]) for n in (160, 161)] == [1, 0]


def test_a_seed_fixes_each_epoch_and_epochs_differ(three):
    def epochs(seed):
        loader = pickle.loads(pickle.dumps(windows(three, augment=EVERYTHING, seed=seed))).loader(
            120
        )
        return [next(iter(loader)) for _ in range(2)]

    (first, second), again, other = epochs(0), epochs(0), epochs(1)
    assert same(first, again[0])
    assert same(second, again[1])
    assert sorted(instants(first)) == sorted(instants(second))
    assert instants(second) != instants(first) != instants(other[0])
    assert sorted(first["boxes"].tolist()) != sorted(second["boxes"].tolist())


def test_a_plain_index_is_augmented_by_torchs_generator(three):
    source = windows(three, augment=EVERYTHING)
    torch.manual_seed(0)
    first, second = source[0], source[0]
    torch.manual_seed(0)
    assert same(source[0], first)
    assert not same(first, second)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_two_workers_give_two_epochs_as_the_main_process_does(three, method):
    source = sequences(three, length=8, carry=True, augment=EVERYTHING)
    assert source[0]["events"].shape == (8, 2, 40, 48)
    alone = source.loader(3)
    helped = source.loader(3, workers=2, multiprocessing_context=method, timeout=200)
    for _ in range(2):
        assert all(same(a, b) for a, b in zip(alone, helped, strict=True))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(0, 4), (3, 5), (3, 201, 333), (4, 200, 320)])
@pytest.mark.parametrize("share", [0.01, 1])
def test_a_batch_arrives_as_it_was_sent(dtype, shape, share):
    torch.manual_seed(0)
    sent = (99 * torch.rand(shape) * (torch.rand(shape) < share)).to(dtype).transpose(0, 1)
    data = pickle.dumps(Parcel(events=sent, recording=["a"]))
    arrived = pickle.loads(data)
    assert (arrived["events"].dtype, arrived["recording"]) == (dtype, ["a"])
    assert torch.equal(arrived["events"], sent)
    if share < 1 and dtype == torch.float32:
        assert len(data) < 1000 + sent.nbytes / 10


@pytest.mark.parametrize("shuffle", [True, False])
def test_ranks_share_an_epoch(three, shuffle):
    loaders = [windows(three).loader(4, shuffle=shuffle, rank=n, ranks=7) for n in range(7)]
    shares = [[pair for batch in loader for pair in instants(batch)] for loader in loaders]
    assert len({pair for share in shares for pair in share}) == 120
    # Training needs as many steps on each rank, and scoring needs each sample once.
    assert list(map(len, shares)) == ([18] * 7 if shuffle else [18] + [17] * 6)


def test_steps_run_on_into_later_epochs_with_full_batches(three):
    batches = list(windows(three).loader(50, steps=5))
    assert [len(batch["t"]) for batch in batches] == [50] * 5
    assert len(set(instants(batches[0]) + instants(batches[1]))) == 100


def test_sequences_of_labelled_instants_end_at_gaps_and_recordings(three):
    clips = list(SequenceDataset(Samples(three, "train"), Histogram(), 1000, length=12))
    assert [int((~clip["is_padding"]).sum()) for clip in clips] == [12, 12, 6] * 4
    assert all(clip["reset"].tolist() == [True] + [False] * 11 for clip in clips)
    assert all(torch.equal(clip["is_labelled"], ~clip["is_padding"]) for clip in clips)
    batch = collate(clips[:3])
    assert batch["events"].shape == (3, 12, 2, 64, 96)
    lit = torch.nonzero(batch["events"].sum((2, 3, 4)))
    assert torch.equal(lit, torch.stack([batch["box_sample"], batch["box_step"]], -1))


def test_carried_lanes_continue_until_they_reset(three):
    source, seen = sequences(three, length=7, carry=True, augment=Augment(flip_x=True, zoom=2)), []
    loaders = [source.loader(2, rank=rank, ranks=2) for rank in range(2)]
    assert len(loaders[0]) == len(loaders[1]) == 7
    for loader in loaders:
        last, heights, resets = {}, {}, 0
        for batch in loader:
            for lane, name in enumerate(batch["recording"]):
                times = batch["t"][lane][~batch["is_padding"][lane]].tolist()
                if batch["reset"][lane, 0]:
                    heights[lane], resets = set(), resets + 1
                else:
                    assert last[lane] == (name, times[0] - PERIOD)
                heights[lane].update(batch["boxes"][batch["box_sample"] == lane, 3].tolist())
                assert len(heights[lane]) <= 1
                last[lane] = name, times and times[-1]
                seen += [(name, t) for t in times]
        assert resets <= 4
    assert len(seen) == len(set(seen)) == 2 * 89


def test_a_new_class_id_or_bin_count_takes_effect(dataset):
    events, boxes = moving_box(0)
    add(dataset, "a", events, boxes)

    def first(bins):
        samples = Samples(evdata.open(dataset), classes=["drone", "bird"])
        item = WindowDataset(samples, StackedHistogram(bins))[0]
        return len(item["events"]), item["box_class"].tolist()

    assert first(10) == (20, [0])
    boxes["class_id"] = 1
    evdata.open(dataset)["a"].write_labels("events", boxes, ["drone", "bird"])
    assert first(5) == (10, [1])


def test_splits_number_their_classes_alike(dataset):
    add(dataset, "a", *moving_box(0), classes=["drone"])
    add(dataset, "b", *moving_box(1), classes=["bird"])
    stages.split(dataset, val="b")
    train, val = (Samples(evdata.open(dataset), split) for split in ("train", "val"))
    assert (train.classes, val.classes) == (["drone"], ["drone", "bird"])
    assert val[0].boxes["class_id"].tolist() == [1]


def test_sensors_of_two_sizes_need_a_common_view(dataset):
    add(dataset, "a", random_events(0, 99, SIZE))
    add(dataset, "b", random_events(1, 99, (48, 32)))
    samples = Samples(evdata.open(dataset), label_set=None, every_us=100_000)
    with pytest.raises(EvdataError, match="sensors of different sizes"):
        list(WindowDataset(samples, Histogram()).loader(2))
    (batch,) = WindowDataset(samples, Custom(Histogram(), view=View(size=(24, 16)))).loader(2)
    assert batch["events"].sum((1, 2, 3)).tolist() == [99, 99]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: Samples(d, "valid"), "did you mean 'val'"),
        (lambda d: Samples(d, label_set=None), "give every_us"),
        (lambda d: WindowDataset(Samples(d, "test"), Histogram()), "no test recordings"),
        (lambda d: WindowDataset(Samples(d, label_set="event"), Histogram()), "did you mean"),
        (lambda d: windows(d, Histogram), "is no representation"),
        (lambda d: windows(d, align="center"), "did you mean 'centre'"),
        (lambda d: windows(d).loader(rank=2, ranks=2), "rank is 2"),
        (lambda d: Augment(zoom=0.5), "zoom is 0.5"),
    ],
)
def test_a_mistake_is_named(three, make, message):
    with pytest.raises(EvdataError, match=message):
        make(three)
