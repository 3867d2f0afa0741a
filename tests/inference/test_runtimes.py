from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ethoedge import load_bundle
from ethoedge.inference.classifier import Classifier


def test_threads_can_share_a_tflite_classifier(gull_bundle):
    bundle = load_bundle(gull_bundle("tcn"))
    classify, windows = Classifier(bundle, "ai-edge-litert"), bundle.examples.astype(np.float32).repeat(40, 0)
    batches = [windows, windows[::-1].copy()] * 2
    alone = [classify(batch).chances for batch in batches]
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal([scores.chances for scores in pool.map(classify, batches)], alone)
