import numpy as np
import pytest
from onnx import helper, load_from_string, numpy_helper

from ethoedge.export.to_onnx import _variant, _with_int8_weights


def network_of(nodes, weights):
    tensors = [numpy_helper.from_array(values.astype(np.float32), name) for name, values in weights.items()]
    graph = helper.make_graph(nodes, "network", inputs=[], outputs=[], initializer=tensors)
    return helper.make_model(graph).SerializeToString()


def stored_in(network):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in load_from_string(network).graph.initializer}


@pytest.mark.parametrize(
    ("node", "shape", "output_axis"),
    [
        pytest.param(helper.make_node("Conv", ["x", "w"], ["y"]), (6, 5, 3), 0, id="Conv"),
        pytest.param(helper.make_node("Gemm", ["x", "w"], ["y"], transB=1), (6, 12), 0, id="transposed Gemm"),
        pytest.param(helper.make_node("Gemm", ["x", "w"], ["y"], transB=0), (12, 6), 1, id="Gemm"),
        pytest.param(helper.make_node("MatMul", ["x", "w"], ["y"]), (12, 6), 1, id="MatMul"),
        pytest.param(helper.make_node("GRU", ["x", "w", "other"], ["y"]), (1, 6, 12), 1, id="GRU"),
        pytest.param(helper.make_node("LSTM", ["x", "other", "w"], ["y"]), (1, 6, 12), 1, id="LSTM's recurrence"),
    ],
)
def test_each_output_gets_a_scale_of_its_own(node, shape, output_axis):
    weights = np.random.default_rng(0).normal(size=shape)
    by_output = np.moveaxis(weights, output_axis, 0)  # a view
    for output, size in enumerate([100, 1, 1, 0.01, 1e-4, 0]):
        by_output[output] *= size

    stored = stored_in(_with_int8_weights(network_of([node], {"w": weights}), last_in_float=0))
    assert stored["w.scale"].size == 6
    restored = np.moveaxis(stored["w.int8"] * stored["w.scale"], output_axis, 0)
    for original, rounded in zip(by_output, restored):
        half_a_step = np.abs(original).max() / 127 / 2
        assert np.abs(rounded - original).max() <= half_a_step * 1.001


def test_small_tensors_and_a_spared_last_layer_stay_in_float():
    weights = {"first": np.ones((10, 10)), "small": np.ones((10, 6)), "last": np.ones((6, 20))}
    network = network_of([helper.make_node("MatMul", ["x", name], ["y"]) for name in weights], weights)
    quantized = _with_int8_weights(network, last_in_float=1)
    assert set(stored_in(quantized)) == {"first.int8", "first.scale", "small", "last"}
    assert _variant("any", quantized).int8_weights == 100 / (100 + 10 + 60 + 120)
