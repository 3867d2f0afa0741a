"""A made-up herd for the demo and for tests. It shows that the parts connect, and nothing about accuracy."""

import numpy as np
import polars as pl
from scipy.spatial.transform import Rotation

RATE_HZ = 25
# behaviour: (pitch in degrees, rhythm in Hz, swing on x, y and z in g, share of bouts)
_BEHAVIOURS = {
    "resting": (0, 0.3, (0.004, 0.004, 0.012), 0.27),
    "grazing": (40, 1.2, (0.12, 0.06, 0.05), 0.33),
    "walking": (10, 2.0, (0.12, 0.1, 0.28), 0.27),
    "shaking": (5, 5.5, (0.2, 0.9, 0.3), 0.13),
}


def simulated_herd(animals: int = 5, minutes: float = 20, seed: int = 0) -> pl.DataFrame:
    """The plain table, with each animal its own size and its collar at its own angle."""
    rng, frames = np.random.default_rng(seed), []
    for number in range(1, animals + 1):
        size, collar = rng.lognormal(0, 0.1), Rotation.from_rotvec(rng.normal(0, 0.12, 3))
        values, labels = [], list[str]()
        while len(labels) < minutes * 60 * RATE_HZ:
            name = str(rng.choice(list(_BEHAVIOURS), p=[entry[3] for entry in _BEHAVIOURS.values()]))
            pitch, rhythm, swing, _ = _BEHAVIOURS[name]
            count = int(rng.uniform(10, 30) * RATE_HZ)
            phase = np.cumsum(2 * np.pi * rhythm / size / RATE_HZ * rng.normal(1, 0.15, count))[:, None] + np.array(
                [0, 1, 2]
            )
            movement = (
                np.array(swing) * size * (np.sin(phase) + 0.3 * np.sin(2 * phase) + rng.normal(0, 0.25, (count, 3)))
            )
            gravity = Rotation.from_euler("y", pitch + rng.normal(0, 3), degrees=True).apply([0, 0, 1])
            values.append(collar.apply(gravity + movement) + rng.normal(0, 0.005, (count, 3)))
            labels += [name] * count
        ax, ay, az = np.concatenate(values).round(4).T
        time = np.arange(len(labels)) / RATE_HZ
        frames.append(
            pl.DataFrame({"animal": f"sim{number}", "time": time, "ax": ax, "ay": ay, "az": az, "label": labels})
        )
    return pl.concat(frames)
