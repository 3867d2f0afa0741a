"""ONNX files from a torch network."""

import math
from collections.abc import Iterator

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from onnx import helper, numpy_helper

from ethoedge.export.variant import NetworkVariant
from ethoedge.training.network import Network

_INPUT_NAMES = ["signal", "features"]
_OUTPUT_NAMES = ["logits", "embedding"]
_EXAMPLE_BATCH = 2  # An example batch of 1 would fix the size.
_LARGEST_FOLDED = 1 << 24  # Recurrent weights stay behind constant subgraphs unless the optimiser may fold large ones.

_WEIGHT_INPUTS = {"Conv": (1,), "Gemm": (1,), "MatMul": (1,), "GRU": (1, 2), "LSTM": (1, 2)}  # by operator
_SMALLEST_TENSOR = 64  # One with fewer weights saves nothing as int8.
_LARGEST_INT8 = np.float32(127)
_LEAST_PEAK = 1e-12  # An output whose weights are all zero still needs a scale to divide by.


def variants(network: Network, calibration: list[np.ndarray], int8: bool) -> Iterator[NetworkVariant]:
    """The ONNX files to try, the most compact first.

    Args:
        network: In evaluation mode.
        calibration: The network's inputs for some windows. Only their shapes matter here.
        int8: Whether to quantize the weights.
    """
    converted = _convert(network, calibration)
    if not int8:
        yield _variant("float32", converted)
        return
    yield _variant("int8 weights", _with_int8_weights(converted, last_in_float=0))
    yield _variant("int8 weights, last layer in float", _with_int8_weights(converted, last_in_float=1))


def _variant(recipe: str, network: bytes) -> NetworkVariant:
    tensors = onnx.load_from_string(network).graph.initializer
    in_int8 = sum(math.prod(tensor.dims) for tensor in tensors if tensor.data_type == onnx.TensorProto.INT8)
    in_float = sum(math.prod(tensor.dims) for tensor in tensors if tensor.data_type == onnx.TensorProto.FLOAT)
    int8_share = in_int8 / (in_int8 + in_float)
    return NetworkVariant(recipe=recipe, network=network, int8_weights=int8_share, int8_arithmetic=False)


def _convert(network: Network, inputs: list[np.ndarray]) -> bytes:
    batch = torch.export.Dim("batch")
    program = torch.onnx.export(
        network,
        tuple(torch.as_tensor(values[:_EXAMPLE_BATCH]) for values in inputs),
        input_names=_INPUT_NAMES[: len(inputs)],
        output_names=_OUTPUT_NAMES,
        dynamic_shapes=[{0: batch} for _ in inputs],
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    model = onnxscript.optimizer.optimize(
        program.model_proto, input_size_limit=_LARGEST_FOLDED, output_size_limit=_LARGEST_FOLDED
    )
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]  # stack traces, with the paths of whoever exported
    del graph.value_info[:]  # shapes that a runtime works out for itself
    return bytes(model.SerializeToString())


def _with_int8_weights(network: bytes, last_in_float: int) -> bytes:
    """Store all but the last so many weight tensors as int8.

    onnxruntime's own quantizers skip GRU and LSTM without a word.
    """
    model = onnx.load_from_string(network)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    operator_using = {}
    for node in model.graph.node:
        for position in _WEIGHT_INPUTS.get(node.op_type, ()):
            operator_using[node.input[position]] = node
    names = [name for name in operator_using if name in tensors and math.prod(tensors[name].dims) >= _SMALLEST_TENSOR]
    for name in names[: len(names) - last_in_float]:
        _store_as_int8(model.graph, tensors[name], _summed_axes(operator_using[name]))
    return bytes(model.SerializeToString())


def _summed_axes(node: onnx.NodeProto) -> tuple[int, ...]:
    """The axes of an operator's weights that it sums over to make one output."""
    if node.op_type == "Conv":
        return (1, 2)  # of (outputs, inputs, taps)
    is_transposed = any(attribute.name == "transB" and attribute.i for attribute in node.attribute)
    if is_transposed or node.op_type in ("GRU", "LSTM"):
        return (-1,)  # of (..., outputs, inputs)
    return (-2,)  # of (inputs, outputs)


def _store_as_int8(graph: onnx.GraphProto, tensor: onnx.TensorProto, summed_axes: tuple[int, ...]) -> None:
    """Replace a tensor by int8 counts and a scale for each output, behind a Cast and a Mul.

    onnxruntime folds those two operators as it loads, so the arithmetic is in float.
    """
    name = tensor.name
    weights = numpy_helper.to_array(tensor)
    peaks = np.abs(weights).max(axis=summed_axes, keepdims=True)
    scales = np.maximum(peaks, _LEAST_PEAK) / _LARGEST_INT8
    counts = np.rint(weights / scales).astype(np.int8)

    graph.initializer.remove(tensor)
    graph.initializer.append(numpy_helper.from_array(counts, f"{name}.int8"))
    graph.initializer.append(numpy_helper.from_array(scales.astype(np.float32), f"{name}.scale"))
    graph.node.insert(0, helper.make_node("Cast", [f"{name}.int8"], [f"{name}.cast"], to=onnx.TensorProto.FLOAT))
    graph.node.insert(1, helper.make_node("Mul", [f"{name}.cast", f"{name}.scale"], [name]))
