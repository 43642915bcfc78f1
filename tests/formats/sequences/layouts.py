"""Small sequences, laid out as each dataset's own published code writes or reads them."""

import cv2
import h5py
import hdf5plugin
import numpy as np
import yaml

import evdata
from evdata import stages

BLOSC = dict(hdf5plugin.Blosc("zstd", 1, hdf5plugin.Blosc.SHUFFLE))


def ingested(dataset, *paths, **options):
    stages.ingest(dataset, "take", list(paths), **options)
    return evdata.open(dataset)["take"]


def notes(recording):
    return " | ".join(next(iter(recording.record.streams.values())).source.notes)


def all_events(stream):
    return stream.window(0, 2**61)


def picture(seed, size=(32, 24), channels=3):
    shape = (size[1], size[0], 3) if channels == 3 else size[::-1]
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def save(path, pixels):
    """Colour is given as RGB."""
    path.parent.mkdir(parents=True, exist_ok=True)
    assert cv2.imwrite(str(path), pixels[..., ::-1] if pixels.ndim == 3 else pixels)
    return path


def text(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def dsec_events(path, events, offset, chunk=1000):
    path.parent.mkdir(parents=True, exist_ok=True)
    t = (events.t - offset).astype("u4")
    with h5py.File(path, "w") as file:
        for name, column in zip("txyp", (t, events.x, events.y, events.p), strict=True):
            file.create_dataset(f"events/{name}", data=column, chunks=(chunk,), **BLOSC)
        file["ms_to_idx"] = np.searchsorted(t, np.arange(0, t[-1], 1000)).astype("u8")
        file["t_offset"] = np.int64(offset)
    return path


def kalibr_camera(size, focal, model="radtan", key="intrinsics"):
    return {
        "camera_model": "pinhole",
        key: [focal, focal, size[0] / 2, size[1] / 2],
        "distortion_model": model,
        "distortion_coeffs": [-0.1, 0.01, 0.0, 0.0],
        "resolution": list(size),
    }


def moved(x=0.0, y=0.0, z=0.0, turn=0.0):
    """A 4x4 transform that turns about z."""
    c, s = np.cos(turn), np.sin(turn)
    return np.array([[c, -s, 0, x], [s, c, 0, y], [0, 0, 1, z], [0, 0, 0, 1]])


def dsec_calibration(path, event_size, image_size):
    """Four cameras in a row, 0.05, 0.5 and 0.05 m apart. Rectified, their focal length is 50."""
    lenses, extrinsics = {}, {}
    for n, size in enumerate([event_size, image_size, image_size, event_size]):
        lenses[f"cam{n}"] = kalibr_camera(size, 40 + n, key="camera_matrix")
        lenses[f"camRect{n}"] = {
            "camera_model": "pinhole",
            "camera_matrix": [50, 50, size[0] / 2, size[1] / 2],
            "resolution": list(size),
        }
        extrinsics[f"R_rect{n}"] = np.eye(3).tolist()
        if n:
            extrinsics[f"T_{n}{n - 1}"] = moved(-0.5 if n == 2 else -0.05).tolist()
    return text(path, [yaml.safe_dump({"intrinsics": lenses, "extrinsics": extrinsics})])


def mvsec(folder, events, times):
    """As tools/mvsec_simple_reader/mvsec_h5py.py writes it. `times` are the frames', in seconds."""
    with h5py.File(folder / "indoor_flying2_data.hdf5", "w") as file:
        for n, side in enumerate(("left", "right")):
            group, own = file.create_group(f"davis/{side}"), events[n]
            group["events"] = np.stack([own.x, own.y, own.t / 1e6, own.p * 2.0 - 1], -1)
            images = [picture(10 * n + i, own.size, 1) for i in range(len(times))]
            group.create_dataset(
                "image_raw", data=images, chunks=(1, *images[0].shape), compression="lzf"
            )
            group["image_raw_ts"] = group["imu_ts"] = times
            group["imu"] = np.tile([0, 0, 9.75, 0.25, 0, n], (len(times), 1))
        file["visensor/left/image_raw"] = [picture(i, channels=1) for i in range(len(times))]
        file["visensor/left/image_raw_ts"] = times
        file["velodyne/scans"] = np.zeros((1, 5, 4), "f4")
    with h5py.File(folder / "indoor_flying2_gt.hdf5", "w") as file:
        group, depth = file.create_group("davis/left"), np.full((len(times), 260, 346), 2.5, "f4")
        depth[:, :10] = np.nan
        for name, maps in (("depth_image_raw", depth), ("depth_image_rect", depth + 1)):
            group.create_dataset(name, data=maps, chunks=(1, 260, 346), compression="lzf")
            group[f"{name}_ts"] = times
        group["pose"] = [moved(i, 0, 1, np.pi / 2) for i in range(len(times))]
        group["pose_ts"] = times
    return folder / "indoor_flying2_data.hdf5"


def m3ed(folder, events, times):
    """As build_system's rosbag2hdf5.py and fasterlio_gt.py write it. `times` are in µs."""

    def calibrate(group, size, x):
        for key, value in kalibr_camera(size, 100.0).items():
            group[f"calib/{key}"] = value
        group["calib/T_to_prophesee_left"] = moved(x)

    count = len(times)
    with h5py.File(folder / "car_day_data.h5", "w") as file:
        for n, side in enumerate(("left", "right")):
            group = file.create_group(f"prophesee/{side}")
            for name, column, dtype in zip("txyp", events[n].columns, "qHHb", strict=True):
                group.create_dataset(
                    name, None, dtype, column, chunks=(900,), maxshape=(None,), compression="lzf"
                )
            group["ms_map_idx"] = np.zeros(3, "u8")
            calibrate(group, events[n].size, 0.12 * n)
        file["ovc/ts"] = times
        file["ovc/rgb/data"] = [picture(i)[..., ::-1] for i in range(count)]
        file["ovc/left/data"] = [picture(i, channels=1)[..., None] for i in range(count)]
        calibrate(file["ovc/rgb"], (32, 24), 0.03)
        file["ovc/imu/ts"], file["ouster/imu/ts"] = [0, -(2**63), 5000], [10, 20, 0]
        file["ovc/imu/accel"] = [[0, 0, 9.75], [np.nan] * 3, [0, 0, 9.5]]
        file["ovc/imu/omega"] = [[0.5, 0, 0], [np.nan] * 3, [0.25, 0, 0]]
        file["ouster/imu/accel"] = file["ouster/imu/omega"] = [[1.0, 0, 0], [1, 0, 0], [0, 0, 0]]
    with h5py.File(folder / "car_day_depth_gt.h5", "w") as file:
        file["ts"] = np.array(times, float)
        file["Cn_T_C0"] = [np.linalg.inv(moved(2, i, 0, np.pi / 2)) for i in range(count)]
        depth = np.full((count, *events[0].size[::-1]), 200, "f4")
        depth[:, 0] = np.inf
        file["depth/prophesee/left"] = depth
    return folder / "car_day_data.h5"


def evfly_table(times, is_real):
    """Rows of run_competition.py's log, or of convert_realdata_to_datasetformat.py's stand-in."""
    table = np.zeros((len(times), 21))
    table[:, 1], table[:, 2], table[:, 13] = times, 4, 4
    if not is_real:
        table[:, 3:10], table[:, 14] = [0.8, 0, 0, 0.6, 5, 1, 2], -1.5
    return table


def evfly_folder(folder, times, is_real):
    names = "timestamp,desired_vel,quat_1,quat_2,quat_3,quat_4,pos_x,pos_y,pos_z,vel_x,vel_y,vel_z"
    names += ",velcmd_x,velcmd_y,velcmd_z,ct_cmd,br_cmd_x,br_cmd_y,br_cmd_z,is_collide"
    style = "{:.18e}" if is_real else "{}"
    rows = [",".join(map(style.format, row)) for row in evfly_table(times, is_real)]
    text(folder / "data.csv", [",".join(["Fake-Header"] * 21) if is_real else f",{names}", *rows])
    for n, t in enumerate(times):
        save(folder / f"{t:.3f}_im.png", picture(n, channels=1) | 255 * is_real)
        save(folder / f"{t:.3f}_depth.png", np.array([[17, 255, 0]] * 2, np.uint8))
    return folder


def evfly_hdf5(path, trajectories):
    """As utils/to_h5.py writes it: float32, with times from 0 and pictures from 0 to 1."""
    with h5py.File(path, "w") as file:
        for name, is_real in trajectories.items():
            group = file.create_group(name)
            group["data"] = evfly_table([0, 0.033, 0.067], is_real).astype("f4")
            group["ims"] = np.array([picture(n, channels=1) for n in range(3)], "f4") / 255
            group["depths"] = np.array([[[17, 255, 0]] * 2] * 3, "f4") / 255
            group["evs"], group["trajlength"] = np.zeros((2, 24, 32), "f4"), 3
    return path
