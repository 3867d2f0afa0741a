from types import SimpleNamespace

import numpy as np

from ethoedge.inference.taught_head import TaughtHead


def test_unlabelled_windows_carry_a_lesson_to_other_ways_of_doing_it():
    rng = np.random.default_rng(0)

    def along(first, last, count):
        descriptors = rng.normal(0, 0.3, (count, 8))
        descriptors[:, 3] += np.linspace(first, last, count)
        return np.float32(descriptors)

    descriptors = np.concatenate([along(-3, -3, 100), along(0, 0, 40)])
    farther_along = along(4, 4, 100)

    def share_recognised(unlabelled):
        reference = SimpleNamespace(descriptors=descriptors, labels=np.repeat([0, 1], [100, 40]), unlabelled=unlabelled)
        chances = np.tile([1.0, 0.0], (100, 1))
        TaughtHead(reference, trained_points=100).overrule(chances, farther_along)
        return chances.argmax(axis=1).mean()

    assert share_recognised(descriptors[:0]) < 0.2
    assert share_recognised(along(0, 4.5, 140)) > 0.8
