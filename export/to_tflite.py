"""TFLite files from a torch network, through litert-torch and litert-quantizer."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import flatbuffers
import litert_torch
import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from litert_quantizer import calibrator, qtyping, quantizer, recipe, recipe_manager
from litert_quantizer.utils import qsv_utils

from ethoedge.export.variant import NetworkVariant
from ethoedge.training.encoders import Convolutional
from ethoedge.training.network import Network

_FILE_IDENTIFIER = b"TFL3"
_SIGNATURE = "serving_default"  # litert-torch's name for the one entry point, whose inputs are args_0, args_1, …
_EVERY_LAYER = ".*"
_WEIGHT_BITS = 8
_BYTES_PER_NUMBER = {schema.TensorType.INT8: 1, schema.TensorType.FLOAT32: 4, schema.TensorType.INT32: 4}


def variants(network: Network, calibration: list[np.ndarray], int8: bool) -> Iterator[NetworkVariant]:
    """The TFLite files to try, the one that does the most in int8 first.

    Args:
        network: In evaluation mode.
        calibration: The network's inputs for the windows that set the ranges of full int8.
        int8: Whether to quantize.
    """
    converted = _convert(network, calibration)
    if not int8:
        yield _variant("float32", converted)
        return
    if isinstance(network.encoder.body, Convolutional):  # tflite-runtime cannot run the others in full int8.
        yield _variant("full int8", _full_int8(converted, calibration), int8_arithmetic=True)
    yield _variant("dynamic-range int8", _dynamic_range_int8(converted))
    yield _variant("int8 weights", _int8_weights(converted))


def _convert(network: Network, inputs: list[np.ndarray]) -> bytes:
    one_window = tuple(torch.as_tensor(values[:1]) for values in inputs)
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        path = Path(folder, "network.tflite")
        litert_torch.convert(network, one_window).export(str(path))
        return path.read_bytes()


def _full_int8(converted: bytes, inputs: list[np.ndarray]) -> bytes:
    """Weights and activations in int8, over the ranges that the activations take on the inputs."""
    manager = recipe_manager.RecipeManager()
    manager.load_quantization_recipe(recipe.static_wi8_ai8())
    windows = []
    for row in range(len(inputs[0])):
        windows.append({f"args_{number}": values[row : row + 1] for number, values in enumerate(inputs)})
    # The default update is a moving average, which forgets all but the last few windows.
    range_finder = calibrator.Calibrator(converted, num_threads=1, qsv_update_func=qsv_utils.min_max_update)
    range_finder.calibrate({_SIGNATURE: windows}, manager)
    static = quantizer.Quantizer(bytearray(converted), recipe.static_wi8_ai8())
    return _quantize(static, ranges=range_finder.get_model_qsvs())


def _dynamic_range_int8(converted: bytes) -> bytes:
    """Weights in int8, and each layer's input quantized as it comes."""
    operations = qtyping.TFLOperationName
    dynamic = quantizer.Quantizer(bytearray(converted))
    dynamic.add_dynamic_config(_EVERY_LAYER, operations.CONV_2D, _WEIGHT_BITS)
    # With a scale for each row here, tflite-runtime 2.14 loads the file and returns nonsense.
    one_scale = qtyping.QuantGranularity.TENSORWISE
    dynamic.add_dynamic_config(_EVERY_LAYER, operations.FULLY_CONNECTED, _WEIGHT_BITS, one_scale)
    return _quantize(dynamic)


def _int8_weights(converted: bytes) -> bytes:
    """Weights stored in int8, and arithmetic in float."""
    return _quantize(quantizer.Quantizer(bytearray(converted), recipe.weight_only_wi8_afp32()))


def _quantize(configured: quantizer.Quantizer, ranges: dict | None = None) -> bytes:
    result = configured.quantize(ranges, enable_progress_bar=False, enable_progress_report=False)
    return bytes(result.quantized_model)


def _variant(name: str, network: bytes, *, int8_arithmetic: bool = False) -> NetworkVariant:
    model = schema.ModelT.InitFromPackedBuf(bytearray(network), 0)
    int8_share = _int8_share(model)
    return NetworkVariant(
        recipe=name, network=_stripped(model), int8_weights=int8_share, int8_arithmetic=int8_arithmetic
    )


def _int8_share(model: schema.ModelT) -> float:
    type_of_buffer = {tensor.buffer: tensor.type for tensor in model.subgraphs[0].tensors}  # Tensors may share one.
    numbers_by_type: Counter[int] = Counter()
    for buffer, number_type in type_of_buffer.items():
        data = model.buffers[buffer].data
        if data is not None and number_type in _BYTES_PER_NUMBER:
            numbers_by_type[number_type] += len(data) // _BYTES_PER_NUMBER[number_type]
    return numbers_by_type[schema.TensorType.INT8] / numbers_by_type.total()


def _stripped(model: schema.ModelT) -> bytes:
    """The file without debug metadata or long tensor names, which are most of a small network's. Changes the model."""
    for entry in model.metadata or []:
        model.buffers[entry.buffer].data = None
    model.metadata = None
    for number, tensor in enumerate(model.subgraphs[0].tensors):
        tensor.name = f"t{number}".encode()
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), _FILE_IDENTIFIER)
    return bytes(builder.Output())
