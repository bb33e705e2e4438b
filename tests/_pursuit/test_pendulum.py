import numpy as np

from _pursuit import pendulum, streams


def test_the_pendulum_conserves_energy_and_starts_stationary():
    phases, poses = (
        pendulum.sample_phases(streams.spawn_keys(streams.create_root_key(0), 0, 2000).ravel()),
        np.empty((2000, 6, 2000)),
    )
    pendulum.integrate_poses(phases, poses)
    cos1, sin1, cos2, sin2, omega1, omega2 = phases
    kinetic_energy = (
        (omega1**2 + omega2**2 / 2 + (cos1 * cos2 + sin1 * sin2) * omega1 * omega2) * 0.45 / 0.2
    )
    np.testing.assert_allclose(kinetic_energy - 2 * cos1 - cos2, pendulum.ENERGY, atol=0.06)
    assert np.linalg.norm(poses[:, :2], axis=1).max() <= 0.9 + 1e-6
    assert np.linalg.norm(poses[:, 2:4], axis=1).max() < 1
    np.testing.assert_allclose(poses[0].std(axis=1), poses[500].std(axis=1), rtol=0.07)
    simpson = (poses[:7, 2:4] + 4 * poses[1:8, 2:4] + poses[2:9, 2:4]) / 6
    np.testing.assert_allclose((poses[2:9, :2] - poses[:7, :2]) / 0.2, simpson, atol=0.003)
