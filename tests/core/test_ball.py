import numpy as np
import pytest
from scipy.integrate import solve_ivp

from evdata.core.ball import GRAVITY, REGULATION, SPIN, VELOCITY, bounce, fly

VACUUM = REGULATION._replace(drag=0.0, magnus=0.0)


def test_a_flight_agrees_with_scipys_integrator():
    start = np.array([-1.5, 0.1, 1.5, 20, -2, 3, 50, 300, -100])

    def slope(_, state):
        v, spin = state[VELOCITY], state[SPIN]
        force = -3.8e-4 * np.linalg.norm(v) * v + 4.86e-6 * np.cross(spin, v)
        return np.r_[v, force / 0.0027 - [0, 0, GRAVITY], 0, 0, 0]

    times = np.array([0.0, 0.0001, 0.05, 0.3])
    truth = solve_ivp(slope, (0, 0.3), start, t_eval=times, rtol=1e-11, atol=1e-11).y.T
    np.testing.assert_allclose(fly(start, times)[0], truth, atol=1e-6)


def test_a_dropped_ball_bounces_on_time_whatever_the_step():
    fall = np.sqrt(2 * 0.3 / GRAVITY)
    for times in ([1.85 * fall], np.linspace(0, 1.85 * fall, 5000)):
        states, bounced = fly([0, 0, 0.32, *[0] * 6], times, VACUUM)
        assert bounced.sum() == 1
        np.testing.assert_allclose(states[-1, [2, 5]], [0.02 + 0.85**2 * 0.3, 0], atol=1e-9)


def test_a_ball_comes_to_rest_on_the_table_and_falls_beside_it():
    assert fly([0, 0, 0.1, *[0] * 6], [5.0])[0][0, 2] == pytest.approx(0.02, abs=1e-3)
    states, bounced = fly([0, 0.8, 0.1, *[0] * 6], [0.4])
    assert states[0, 2] < -0.5
    assert not bounced.any()


def test_bounces_keep_angular_momentum_about_the_contact_and_gain_no_energy():
    radius, inertia = 0.02, 2 / 3 * 0.02**2

    def momentum(state):
        return np.cross([0, 0, radius], state[VELOCITY]) + inertia * state[SPIN]

    def energy(state):
        return state[VELOCITY] @ state[VELOCITY] + inertia * state[SPIN] @ state[SPIN]

    for before in np.random.default_rng(0).normal(0, np.repeat([0, 5, 200], 3), (200, 9)):
        before[5] = -abs(before[5])
        bounce(after := before.copy(), REGULATION)
        np.testing.assert_allclose(momentum(after), momentum(before), atol=1e-12)
        assert energy(after) < energy(before)


def test_a_steep_ball_leaves_rolling():
    bounce(state := np.array([0, 0, 0.02, 1, 0.5, -4, 0, 0, 0]), REGULATION)
    np.testing.assert_allclose(state[[3, 4]], 0.02 * state[[7, 6]] * [1, -1])
