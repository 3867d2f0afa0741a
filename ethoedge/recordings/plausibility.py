"""What was read, held against physics: gravity is near 1 g, and rotation is what an animal can do."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ethoedge.recordings.series import Series
from ethoedge.recordings.store import SampleStore
from ethoedge.signals.sensors import ACCELERATION, ROTATION, layout_of
from ethoedge.signals.units import likely_units

_SPELL_SECONDS = 2.0  # Over this long, an animal's own acceleration nearly cancels, and gravity is left.
_EXCERPTS = 12  # of each animal in each file
_SPELLS_IN_AN_EXCERPT = 10
_LEAST_GRAVITY = 0.62  # g. Over nine tenths of real spells lie between these, and half or twice the scale does not.
_MOST_GRAVITY = 1.55
_LEAST_SHARE_OF_LENGTH = 0.4  # With less, the readings average to nothing.
_MOST_STEADY_TURN = 100.0  # deg/s
_MOST_TURN = 4400.0  # No gyroscope reads more.


def units_problem(all_series: Sequence[Series], channels: Sequence[str]) -> str | None:
    """Why some of `all_series` cannot be in g and deg/s, or None. Only the sensors of these `channels` are judged.

    Each animal in each file is judged, since one logger may be set up differently from the rest.
    """
    by_logger: dict[tuple[Path, str], list[tuple[Series, SampleStore]]] = {}
    for series in all_series:
        for store in series.store.by_file():
            by_logger.setdefault((store.path, series.animal), []).append((series, store))
    for (path, animal), parts in by_logger.items():
        layout = layout_of(parts[0][0].channels)
        spells = list(_spells(parts))
        acceleration = [spell[:, :, layout.positions(ACCELERATION)] for spell in spells]
        problem = _gravity_problem(acceleration, has_all_axes=layout.has_all_of(ACCELERATION))
        if not problem and layout.has(ROTATION) and set(ROTATION.channels) & set(channels):
            problem = _rotation_problem([spell[:, :, layout.positions(ROTATION)] for spell in spells])
        if problem:
            return f"{path}, animal {animal}: {problem}"
    return None


def _spells(parts: list[tuple[Series, SampleStore]]) -> Iterator[np.ndarray]:
    """Excerpts from all over one logger's samples, each as (spells, samples, channels)."""
    chosen = parts[:: -(-len(parts) // _EXCERPTS)]
    for series, store in chosen:
        spell_rows = min(max(round(_SPELL_SECONDS * series.rate_hz), 1), store.rows)
        excerpt_rows = _SPELLS_IN_AN_EXCERPT * spell_rows
        count = _EXCERPTS // len(chosen)
        if store.rows <= 2 * count * excerpt_rows:
            count, excerpt_rows = 1, store.rows // spell_rows * spell_rows
        for start in np.linspace(0, store.rows - excerpt_rows, count).astype(int).tolist():
            values = series.corrected(store[start : start + excerpt_rows].read()).values
            yield values.reshape(-1, spell_rows, values.shape[1])


def _lengths(spells: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For each spell that has readings, sorted: the length of its mean, and its root mean square length."""
    of_mean = np.concatenate([np.square(spell.mean(axis=1, dtype=float)).sum(axis=1) for spell in spells])
    overall = np.concatenate([np.square(spell, dtype=float).mean(axis=1).sum(axis=1) for spell in spells])
    is_live = overall > 0  # A dead sensor's zeros say nothing of its units, and NaN fails this too.
    return np.sqrt(np.sort(of_mean[is_live])), np.sqrt(np.sort(overall[is_live]))


def _gravity_problem(spells: list[np.ndarray], has_all_axes: bool) -> str | None:
    gravity, overall = _lengths(spells)
    if not len(gravity):
        return None
    low, typical, high = gravity[len(gravity) // 4], gravity[len(gravity) // 2], gravity[3 * len(gravity) // 4]
    length = overall[len(overall) // 2]
    # Gravity may lie along a missing axis.
    if has_all_axes and high < _LEAST_SHARE_OF_LENGTH * length:
        return (
            f"gravity is missing: the acceleration averages to {typical:.2g} where about 1 g is expected; "
            "export the total acceleration and not the linear or dynamic one, or name its columns with --columns"
        )
    if low <= _MOST_GRAVITY and (high >= _LEAST_GRAVITY or not has_all_axes):
        return None
    return (
        likely_units(typical)
        or f"gravity reads {typical:.2g} where about 1 g is expected; if the sensor's range was set otherwise, "
        f"set the units to its counts in one g, about {typical:.2g}/g"
    ) + " (--units)"


def _rotation_problem(spells: list[np.ndarray]) -> str | None:
    steady, overall = _lengths(spells)
    if not len(steady):
        return None
    mend = (
        "give the gyroscope's scale, as in --units 16.4/dps, or leave those columns out with --columns gx=-,gy=-,gz=-"
    )
    if steady[len(steady) // 4] > _MOST_STEADY_TURN:
        return f"rotation stays near {steady[len(steady) // 2]:.0f} deg/s in one direction, as no animal's does; {mend}"
    if overall[9 * len(overall) // 10] > _MOST_TURN / 2:
        return f"rotation is often {overall[9 * len(overall) // 10]:.0f}, which is too fast for deg/s; {mend}"
    return None
