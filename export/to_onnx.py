"""ONNX files from a torch network."""

from collections.abc import Iterator

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from onnx import helper, numpy_helper

from ethoedge.export.variant import INPUT_NAMES, SMALLEST_WEIGHT, NetworkVariant
from ethoedge.training.network import Network

# The inputs of each operator that hold weights.
_WEIGHT_INPUTS = {"Conv": (1,), "Gemm": (1,), "MatMul": (1,), "GRU": (1, 2), "LSTM": (1, 2)}


def convert(network: Network, inputs: list[np.ndarray]) -> bytes:
    batch = torch.export.Dim("batch")
    program = torch.onnx.export(
        network,
        tuple(torch.as_tensor(values[:2]) for values in inputs),  # An example batch of 1 would fix the size.
        input_names=INPUT_NAMES[: len(inputs)],
        output_names=["logits", "embedding"],
        dynamic_shapes=[{0: batch}] * len(inputs),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    # Recurrent weights stay behind constant subgraphs unless the optimiser may fold large ones.
    model = onnxscript.optimizer.optimize(program.model_proto, input_size_limit=1 << 24, output_size_limit=1 << 24)
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.initializer):
        del part.metadata_props[:]  # stack traces, with the paths of whoever exported
    del model.graph.value_info[:]
    return bytes(model.SerializeToString())


def _with_int8_weights(network: bytes, in_float: int) -> bytes:
    """Store weights as int8 with a scale for each output, behind Cast and Mul. The last `in_float` stay as they are.

    onnxruntime's own quantizers skip GRU and LSTM without a word. It folds these two operators as it loads.
    """
    graph = (model := onnx.load_from_string(network)).graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    uses = {node.input[at]: node for node in graph.node for at in _WEIGHT_INPUTS.get(node.op_type, ())}
    names = [name for name in uses if name in stored and np.prod(stored[name].dims) >= SMALLEST_WEIGHT]
    for name in names[: len(names) - in_float]:
        weights, node = numpy_helper.to_array(stored[name]), uses[name]
        transposed = any(attribute.name == "transB" and attribute.i for attribute in node.attribute)
        summed = (1, 2) if node.op_type == "Conv" else -1 if transposed or node.op_type in ("GRU", "LSTM") else -2
        scale = np.maximum(np.abs(weights).max(summed, keepdims=True), 1e-12) / np.float32(127)
        graph.initializer.remove(stored[name])
        graph.initializer.append(numpy_helper.from_array(np.rint(weights / scale).astype(np.int8), f"{name}.int8"))
        graph.initializer.append(numpy_helper.from_array(scale.astype(np.float32), f"{name}.scale"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.cast", f"{name}.scale"], [name]))
        graph.node.insert(0, helper.make_node("Cast", [f"{name}.int8"], [f"{name}.cast"], to=onnx.TensorProto.FLOAT))
    return bytes(model.SerializeToString())


def _int8_share(network: bytes) -> float:
    """Of all stored numbers, biases and scales included."""
    tensors = onnx.load_from_string(network).graph.initializer
    kinds = (onnx.TensorProto.INT8, onnx.TensorProto.FLOAT)
    int8, floats = (sum(int(np.prod(t.dims)) for t in tensors if t.data_type == kind) for kind in kinds)
    return int8 / (int8 + floats)


def variants(network: Network, calibration: list[np.ndarray], int8: bool) -> Iterator[NetworkVariant]:
    converted = convert(network, calibration)
    if not int8:
        yield NetworkVariant("float32", converted, 0.0, False)
        return
    for recipe, in_float in (("int8 weights", 0), ("int8 weights, last layer in float", 1)):
        quantized = _with_int8_weights(converted, in_float)
        yield NetworkVariant(recipe, quantized, _int8_share(quantized), False)
