"""The same boxes in every format, written from each one's specification."""

import json

import numpy as np

from evdata.formats.labels.label_file import Target

SIZE = WIDTH, HEIGHT = 160, 120
FRAME_TIMES = 40_000 * np.arange(25)
TARGET = Target("take", SIZE, FRAME_TIMES)
CLASSES = ("drone", "bird")
BOXES = [(0, 10.5, 20, 30, 40, 0, 7), (0, 100, 5, 8, 6, 1, 9), (2, 12.5, 21, 30, 40, 0, 7)]
"""Frame from 0, x, y, w, h, class and track. Frame 1 is empty."""


def text_file(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def json_file(path, document):
    return text_file(path, [json.dumps(document)])


def mot(folder):
    rows = (f"{f + 1},{i},{x + 1},{y + 1},{w},{h},1,{c + 1},1" for f, x, y, w, h, c, i in BOXES)
    return text_file(folder / "boxes", rows)


def yolo(folder):
    for frame in range(3):
        rows = (
            f"{c} {(x + w / 2) / WIDTH} {(y + h / 2) / HEIGHT} {w / WIDTH} {h / HEIGHT}"
            for f, x, y, w, h, c, _ in BOXES
            if f == frame
        )
        text_file(folder / "yolo" / f"frame_{frame:06d}.txt", rows)
    return text_file(folder / "yolo" / "classes.txt", CLASSES).parent


def coco_document():
    return {
        "images": [
            {"id": 50 - f, "file_name": f"a/{f}.jpg", "width": WIDTH, "height": HEIGHT}
            for f in range(3)
        ],
        "categories": [{"id": 16, "name": "bird"}, {"id": 5, "name": "drone"}],
        "annotations": [
            {"id": n, "image_id": 50 - f, "category_id": (5, 16)[c], "bbox": place, "track_id": i}
            for n, (f, *place, c, i) in enumerate(BOXES)
        ],
    }


def coco(folder):
    return json_file(folder / "boxes", coco_document())


def percent(x, y, w, h, rotation=0):
    shares = {"x": x / WIDTH, "y": y / HEIGHT, "width": w / WIDTH, "height": h / HEIGHT}
    return {key: 100 * share for key, share in shares.items()} | {"rotation": rotation}


def track(keyframes, label="drone", **value):
    """Keyframes are (frame from 1, enabled, x, y, w, h[, rotation])."""
    sequence = [{"frame": f, "enabled": on, **percent(*box)} for f, on, *box in keyframes]
    return {"type": "videorectangle", "value": {"sequence": sequence, "labels": [label], **value}}


def task(result, **data):
    return {"data": data, "annotations": [{"result": result}], "predictions": [3]}


def label_studio_video(folder):
    tracks = [
        track([(f + 1, False, *box) for f, *box, c, _ in BOXES if c == n], name, framesCount=25)
        for n, name in enumerate(CLASSES)
    ]
    return json_file(folder / "boxes", [task(tracks, video="/data/upload/1/take.mp4")])


def label_studio_images(folder):
    tasks = [
        task(
            [
                {
                    "type": "rectanglelabels",
                    "value": percent(*box) | {"rectanglelabels": [CLASSES[c]]},
                }
                for f, *box, c, _ in BOXES
                if f == frame
            ],
            image=f"/data/upload/1/{frame}0c4e1fa-my%20frame{frame}.png",
        )
        for frame in range(3)
    ]
    return json_file(folder / "boxes", tasks)


def box_array(path, fields):
    array = np.zeros(len(BOXES), fields)
    frame, x, y, w, h, c, i = np.array(BOXES).T
    t = 40_000 * frame
    values = {"t": t, "ts": t, "x": x, "y": y, "w": w, "h": h, "class_id": c, "track_id": i}
    for name in array.dtype.names:
        array[name] = values.get(name, 1)
    np.save(path, array)
    return path


def prophesee(folder):
    names = ["t", "x", "y", "w", "h", "class_id", "track_id", "class_confidence"]
    formats = ["<i8", "<f4", "<f4", "<f4", "<f4", "<u4", "<u4", "<f4"]
    return box_array(folder / "a_bbox.npy", {"names": names, "formats": formats, "itemsize": 40})


def prophesee_old(folder):
    place = [(side, "<f4") for side in "xywh"]
    rest = [("class_id", "u1"), ("confidence", "<f4"), ("track_id", "<u4")]
    return box_array(folder / "a_bbox.npy", [("ts", "<u8"), *place, *rest])


def dsec(folder):
    place = [(side, "<f8") for side in "xyhw"]
    rest = [("class_id", "u1"), ("class_confidence", "<f8"), ("track_id", "<u8")]
    return box_array(folder / "tracks.npy", [("t", "<u8"), *place, *rest])


def fred(folder):
    rows = (
        f"{f * 0.04}: {x}, {y}, {x + w}, {y + h}, {i}.0, DJI Mini 2"
        for f, x, y, w, h, _, i in BOXES
    )
    return text_file(folder / "boxes", rows)
