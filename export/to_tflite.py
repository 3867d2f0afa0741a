"""TFLite files from a torch network, through litert-torch and litert-quantizer."""

import tempfile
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

_OP = qtyping.TFLOperationName


def _serialised(model: schema.ModelT) -> bytes:
    """Without debug metadata and with short tensor names, which are most of a small network's file."""
    for entry in model.metadata or []:
        model.buffers[entry.buffer].data = None
    model.metadata = None
    for number, tensor in enumerate(model.subgraphs[0].tensors):
        tensor.name = f"t{number}".encode()
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _variant(name: str, network: bytes, int8_arithmetic: bool) -> NetworkVariant:
    model = schema.ModelT.InitFromPackedBuf(bytearray(network), 0)
    sizes = {schema.TensorType.INT8: 1, schema.TensorType.FLOAT32: 4, schema.TensorType.INT32: 4}
    constants = {t.buffer: t.type for t in model.subgraphs[0].tensors if model.buffers[t.buffer].data is not None}
    numbers = [(kind, len(model.buffers[at].data) // sizes[kind]) for at, kind in constants.items() if kind in sizes]
    share = sum(count for kind, count in numbers if kind == schema.TensorType.INT8) / sum(count for _, count in numbers)
    return NetworkVariant(name, _serialised(model), share, int8_arithmetic)


def convert(network: Network, inputs: list[np.ndarray]) -> bytes:
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        path = Path(folder, "network.tflite")
        litert_torch.convert(network, tuple(torch.as_tensor(values[:1]) for values in inputs)).export(str(path))
        return path.read_bytes()


def _full_int8(converted: bytes, inputs: list[np.ndarray]) -> bytes:
    steps = recipe_manager.RecipeManager()
    steps.load_quantization_recipe(recipe.static_wi8_ai8())
    # The default is a moving average, which forgets all but the last few windows.
    ranges = calibrator.Calibrator(converted, num_threads=1, qsv_update_func=qsv_utils.min_max_update)
    windows = [{f"args_{n}": values[at : at + 1] for n, values in enumerate(inputs)} for at in range(len(inputs[0]))]
    ranges.calibrate({"serving_default": windows}, steps)
    return _quantized(quantizer.Quantizer(bytearray(converted), recipe.static_wi8_ai8()), ranges.get_model_qsvs())


def _quantized(steps: quantizer.Quantizer, ranges: dict | None = None) -> bytes:
    return bytes(steps.quantize(ranges, enable_progress_bar=False, enable_progress_report=False).quantized_model)


def variants(network: Network, calibration: list[np.ndarray], int8: bool) -> Iterator[NetworkVariant]:
    converted = convert(network, calibration)
    if not int8:
        yield _variant("float32", converted, False)
        return
    if isinstance(network.encoder.body, Convolutional):  # tflite-runtime cannot run the others in full int8.
        yield _variant("full int8", _full_int8(converted, calibration), True)
    dynamic = quantizer.Quantizer(bytearray(converted))
    dynamic.add_dynamic_config(".*", _OP.CONV_2D, 8)
    # With a scale for each row here, tflite-runtime 2.14 loads the file and returns nonsense.
    dynamic.add_dynamic_config(".*", _OP.FULLY_CONNECTED, 8, qtyping.QuantGranularity.TENSORWISE)
    yield _variant("dynamic-range int8", _quantized(dynamic), False)
    yield _variant(
        "int8 weights", _quantized(quantizer.Quantizer(bytearray(converted), recipe.weight_only_wi8_afp32())), False
    )
