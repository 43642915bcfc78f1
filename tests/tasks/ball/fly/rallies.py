"""Rallies with known truth, and the detections that imperfect cameras would make of them."""

import numpy as np
from scipy.signal import lfilter

from evdata.core.ball import REGULATION, fly
from evdata.core.camera import Camera
from evdata.core.circles import CIRCLE
from evdata.core.rig import Rig
from evdata.core.samples import make_rows
from evdata.core.tracks import Contact, make_track, states_at

STEP_US = 100
PLACES = {"left": (-3, 2, 2.2), "right": (-3, -2, 2.2), "far": (2.5, 3, 2.5)}


def looking_at_the_table(place):
    ahead = np.subtract((0, 0, 0.2), place) / np.linalg.norm(np.subtract((0, 0, 0.2), place))
    right = np.cross(ahead, (0, 0, 1)) / np.linalg.norm(ahead[:2])
    pose = np.eye(4)
    pose[:3] = np.c_[right, np.cross(ahead, right), ahead, place]
    return np.linalg.inv(pose).tolist()


LENS = Camera(
    model="radtan",
    size=(1280, 720),
    focal=(1100, 1100),
    centre=(640, 360),
    coefficients=(-0.1, 0.02, 0, 0),
)
RIG = Rig(
    cameras=dict.fromkeys(PLACES, LENS),
    camera_from_rig={name: looking_at_the_table(place) for name, place in PLACES.items()},
    world_from_rig=np.eye(4).tolist(),
    table_m=(2.74, 1.525),
)


def rally(seed, shots=3, physics=REGULATION, start_us=1_000_000):
    """Each shot bounces once, and is hit back 0.1 s later."""
    random, pieces, place = np.random.default_rng(seed), [], np.array([-1.3, 0.0, 0.3])
    while len(pieces) < shots:
        velocity = random.uniform([4, -0.7, -1], [11, 0.7, 2.5]) * [-np.sign(place[0]), 1, 1]
        seconds = np.arange(1, 8000) * STEP_US / 1e6
        states, bounced = fly(np.r_[place, velocity, random.normal(0, 120, 3)], seconds, physics)
        landing = bounced.argmax()
        if bounced.any() and landing < 6900 and states[landing, 0] * np.sign(velocity[0]) > 0.4:
            contact = bounced * Contact.BOUNCE
            contact[0] = Contact.HIT if pieces else Contact.NONE
            pieces.append((states[: landing + 1000], contact[: landing + 1000]))
            place = pieces[-1][0][-1, :3]
    states, contact = map(np.concatenate, zip(*pieces, strict=True))
    return make_track(start_us + STEP_US * np.arange(len(states)), states, contact=contact)


def detections(truth, seed, streams=("left", "right"), rate_hz=8300, noise=0.6, drift=0.3):
    """Each camera fires at its own instants. Its drift lasts 50 ms."""
    random, found = np.random.default_rng(seed), {}
    for name in streams:
        steps = random.uniform(0.8, 1.2, int(np.ptp(truth["t"]) * rate_hz / 1e6)) * 1e6 / rate_hz
        t = truth["t"][0] + steps.cumsum().astype(np.int64)
        t = t[t < truth["t"][-1]]
        pose = np.array(RIG.camera_from_rig[name])
        seen = states_at(truth, t)[:, :3] @ pose[:3, :3].T + pose[:3, 3]
        kept = np.exp(-1 / rate_hz / 0.05)
        shocks = random.normal(0, drift, (len(t), 2))
        shocks[1:] *= np.sqrt(1 - kept**2)
        errors = lfilter([1], [1, -kept], shocks, axis=0) + random.normal(0, noise, (len(t), 2))
        x, y = (LENS.project(seen) + errors).T
        found[name] = make_rows(CIRCLE, t, x, y, 1100 * 0.02 / np.linalg.norm(seen, axis=1))
    return found


def errors_of(track, truth):
    """(n, 3) lengths for position, velocity and spin, and (n, 3) mean squares in deviations."""
    fields = "position", "velocity", "spin"
    off = np.hstack([track[name] for name in fields]) - states_at(truth, track["t"])
    spreads = np.hstack([track[f"{name}_sd"] for name in fields])
    lengths = np.linalg.norm(off.reshape(-1, 3, 3), axis=2)
    return lengths, ((off / spreads) ** 2).reshape(-1, 3, 3).mean(2)
