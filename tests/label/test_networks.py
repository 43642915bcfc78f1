"""What surrounds a network, tried with a plain blob finder that has a network's faults."""

import json
import string

import cv2
import numpy as np
import pytest
import torch
import transformers

from evdata import EvdataError
from evdata.core.boxes import Origin, corners, from_corners, tracks
from evdata.label import detectors
from evdata.label.detectors import Detector, View
from evdata.label.detectors.huggingface import open_hf
from evdata.label.stages import LabelDetect
from tests.label.test_detect import detect
from tests.support import square_frames


@pytest.fixture
def network(monkeypatch):
    """Finds dark blobs, but none under 4% of the picture's width, and none in `blind` frames."""
    state = {"blind": (), "batches": []}

    def boxes(view):
        blobs = cv2.connectedComponentsWithStats((view.pixels[..., 0] < 50).view("u1"))[2][1:]
        blobs = blobs[
            (blobs[:, 2] >= 0.04 * view.pixels.shape[1]) & (view.number not in state["blind"])
        ]
        edges = np.c_[blobs[:, :2], blobs[:, :2] + blobs[:, 2:4]]
        return from_corners(edges, t=0, score=0.9, class_id=1)

    def find(views):
        state["batches"].append(len(views))
        return [boxes(view) for view in views]

    opened = Detector(["airplane", "kite", "bird"], find, batch=4)
    monkeypatch.setattr(detectors, "opened", lambda *_: opened, raising=False)
    backend = detectors.Backend("evdata.label.detectors:opened", key_frame_step=15)
    monkeypatch.setitem(detectors.BACKENDS, "blobs", backend)
    return state


def test_an_object_is_followed_both_ways_over_clutter_and_missed_key_frames(
    tmp_path, dataset, network
):
    path = [(10 + 2 * n, round(50 + 40 * np.sin(n / 8))) for n in range(61)]
    clutter = np.kron(np.random.default_rng(0).integers(70, 256, (30, 40, 1)), np.ones((4, 4, 3)))
    frames = np.where(square_frames(path) < 50, 30, clutter).astype("u1")
    network["blind"] = (0, 60)
    labels, facts = detect(tmp_path, dataset, frames, detector="blobs", classes="drone")
    np.testing.assert_allclose(
        corners(labels.boxes), [[x, y, x + 16, y + 16] for x, y in path], atol=1.5
    )
    assert np.flatnonzero(labels.boxes["origin"] == Origin.DETECTED).tolist() == [15, 30, 45]
    assert (facts["detector_calls"], max(network["batches"])) == (5, 4)
    assert labels.boxes["doubt"][[0, 60]].min() > labels.boxes["doubt"][15:46].max()


def test_tracks_end_and_start_on_the_very_frame_of_a_jump(tmp_path, dataset, network):
    path = [(10 + n, 10) if n < 38 else (170 - n, 95) for n in range(76)]
    labels, _ = detect(tmp_path, dataset, square_frames(path), detector="blobs")
    np.testing.assert_allclose(corners(labels.boxes)[:, :2], path, atol=1)


def test_a_close_up_finds_a_small_mover_and_tiles_a_small_still_thing(tmp_path, dataset, network):
    paths = [(20 + 5 * n, 100) for n in range(31)], [(238, 155)] * 31
    frames = np.minimum.reduce([square_frames(path, (480, 320), side=10) for path in paths])
    labels, _ = detect(tmp_path, dataset, frames, detector="blobs")
    np.testing.assert_allclose(corners(labels.boxes)[:, :2], paths[0], atol=1)
    labels, _ = detect(tmp_path, dataset, frames, detector="blobs", tiles=3)
    assert [len(rows) for rows in tracks(labels.boxes)] == [31, 31]


@pytest.mark.parametrize(("classes", "count"), [("kite", 2), ("drone", 1)])
def test_what_never_stirs_may_be_a_kite_but_is_not_taken_for_a_drone(
    tmp_path, dataset, network, classes, count
):
    frames = np.minimum(
        square_frames([(10 + 3 * n, 20) for n in range(31)]), square_frames([(70, 80)] * 31)
    )
    labels, _ = detect(tmp_path, dataset, frames, detector="blobs", classes=classes)
    assert len(labels.boxes) == 31 * count


SMALL = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def owl(folder):
    letters = [*string.ascii_lowercase, *(f"{each}</w>" for each in string.ascii_lowercase)]
    words = ["!", *letters, "<|startoftext|>", "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({word: n for n, word in enumerate(words)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    tokenizer = transformers.CLIPTokenizer.from_pretrained(
        folder, pad_token="!", model_max_length=16
    )
    images = transformers.Owlv2ImageProcessor(size={"height": 64, "width": 64})
    config = transformers.Owlv2Config(
        text_config=SMALL | {"vocab_size": len(words), "bos_token_id": 53, "eos_token_id": 54},
        vision_config=SMALL | {"image_size": 64, "patch_size": 16},
        projection_dim=32,
    )
    model = transformers.Owlv2ForObjectDetection(config)
    with torch.no_grad():
        model.box_head.dense2.weight.zero_()
        model.box_head.dense2.bias.zero_()
        for layer in (model.class_head.logit_scale, model.class_head.logit_shift):
            layer.weight.zero_()
    return transformers.Owlv2Processor(images, tokenizer), model


def dino(folder):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "a", "drone", "bird"]
    (folder / "vocab.txt").write_text("\n".join(words))
    swin = {"embed_dim": 8, "depths": [1, 1, 1], "num_heads": [1, 1, 1], "out_indices": [2, 3]}
    config = transformers.GroundingDinoConfig(
        backbone_config=transformers.SwinConfig(**swin),
        text_config=SMALL | {"model_type": "bert", "vocab_size": len(words)},
        d_model=32,
        num_queries=40,
        num_feature_levels=2,
        encoder_layers=1,
        decoder_layers=2,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
    )
    processor = transformers.GroundingDinoProcessor(
        transformers.GroundingDinoImageProcessor(),
        transformers.BertTokenizer.from_pretrained(folder),
    )
    return processor, transformers.GroundingDinoForObjectDetection(config)


def by_text(folder, build, classes):
    """The real architecture and processor, with small random weights."""
    torch.manual_seed(0)
    for part in build(folder):
        part.save_pretrained(folder / "model")
    options = {"dataset": "", "detector": f"hf:{folder / 'model'}", "classes": classes}
    return open_hf(None, LabelDetect.parse(options | {"min_score": 0}))


def test_owl_answers_prompts_in_the_pixels_of_a_frame_that_it_pads(tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
    detector = by_text(tmp_path, owl, ["drone=a drone,a quadcopter", "bird"])
    assert detector.classes == ["a drone", "a quadcopter", "bird"]
    first, second = detector.find([View(0, image), View(1, image)])
    np.testing.assert_allclose(first["score"], second["score"], atol=1e-5)
    # With no offsets learnt, each of the 4x4 patches reports a box of its own size.
    np.testing.assert_allclose([first["w"], first["h"]], 40, atol=0.1)
    with pytest.raises(EvdataError, match="give --classes"):
        by_text(tmp_path, owl, [])


def test_grounding_dino_gives_each_box_the_prompt_of_its_best_token(tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    detector, outputs = by_text(tmp_path, dino, ["drone=a drone", "bird"]), []
    with torch.nn.modules.module.register_module_forward_hook(
        lambda *call: outputs.append(call[2])
    ):
        (boxes,) = detector.find([View(0, image)])
    assert outputs[-1].input_ids.tolist() == [[2, 6, 7, 5, 8, 5, 3]]  # [CLS] a drone . bird . [SEP]
    tokens = outputs[-1].logits[0].argmax(-1)
    assert boxes["class_id"].tolist() == (tokens > 3).int().tolist()
    assert set(boxes["class_id"]) == {0, 1}
