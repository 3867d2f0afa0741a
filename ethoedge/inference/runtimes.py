"""onnxruntime and the two TFLite runtimes behind one call: inputs in, logits and embeddings out."""

import importlib
import importlib.util
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ethoedge.core.errors import UserError

_ONLY_FATAL_ERRORS = 4  # onnxruntime's log level
_LONGEST_REASON = 200  # characters


class RuntimePackage(NamedTuple):
    """A package that can run a network."""

    format: str  # that it reads
    module: str  # that has its interpreter


# By the name that pip knows, the preferred first.
RUNTIMES = {
    "onnxruntime": RuntimePackage(format="onnx", module="onnxruntime"),
    "ai-edge-litert": RuntimePackage(format="tflite", module="ai_edge_litert.interpreter"),
    "tflite-runtime": RuntimePackage(format="tflite", module="tflite_runtime.interpreter"),
}


class Runtime(Protocol):
    """A loaded network. Threads may share one."""

    def __call__(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """From float32 `inputs`, a row a window, to logits (windows, classes) and embeddings (windows, width)."""


class _OnnxRuntime:
    def __init__(self, network: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        options.log_severity_level = _ONLY_FATAL_ERRORS
        self._session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        self._input_names = [entry.name for entry in self._session.get_inputs()]
        self._output_names = [entry.name for entry in self._session.get_outputs()]

    def __call__(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self._session.run(self._output_names, dict(zip(self._input_names, inputs)))


class _LiteTensor:
    """An input or output of a TFLite network. Its scale is 0 where it holds floats."""

    def __init__(self, details: dict[str, Any]) -> None:
        self.number = details["index"]
        self._scale, self._zero = details["quantization"]

    def from_floats(self, values: np.ndarray) -> np.ndarray:
        """The float32 `values` as this tensor holds them."""
        if not self._scale:
            return values
        return np.clip(np.rint(values / self._scale) + self._zero, -128, 127).astype(np.int8)

    def to_floats(self, values: np.ndarray) -> np.ndarray:
        """This tensor's `values` as float32."""
        if not self._scale:
            return values
        return (values.astype(np.float32) - self._zero) * self._scale


class _LiteRuntime:
    """The converter fixes the batch at one window, so no window can sway another."""

    def __init__(self, network: bytes, module: str) -> None:
        self._interpreter = importlib.import_module(module).Interpreter(model_content=network, num_threads=1)
        self._interpreter.allocate_tensors()
        self._in_use = threading.Lock()  # An interpreter has one set of tensors, and `classify` calls from threads.
        # The converter numbers the tensors' names in the order of the network's arguments and results.
        signature = self._interpreter.get_signature_runner()
        self._inputs = [_LiteTensor(details) for _, details in sorted(signature.get_input_details().items())]
        self._outputs = [_LiteTensor(details) for _, details in sorted(signature.get_output_details().items())]

    def __call__(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        interpreter = self._interpreter
        converted = [(tensor.number, tensor.from_floats(values)) for tensor, values in zip(self._inputs, inputs)]
        rows_by_output: list[list[np.ndarray]] = [[] for _ in self._outputs]
        with self._in_use:
            for window in range(len(inputs[0])):
                for number, values in converted:
                    interpreter.set_tensor(number, values[window : window + 1])
                interpreter.invoke()
                for tensor, rows in zip(self._outputs, rows_by_output):
                    rows.append(interpreter.get_tensor(tensor.number))
        return [
            tensor.to_floats(rows[0] if len(rows) == 1 else np.concatenate(rows))
            for tensor, rows in zip(self._outputs, rows_by_output)
        ]


def choose_runtime(formats: Sequence[str], wanted: str | None = None) -> str:
    """The name of an installed runtime.

    Args:
        formats: Those in which the network is to be had.
        wanted: The only runtime to consider, or None for any.
    """
    if wanted and wanted not in RUNTIMES:
        raise UserError(f"unknown runtime {wanted!r}; choose from {', '.join(RUNTIMES)}")
    if wanted and RUNTIMES[wanted].format not in formats:
        raise UserError(f"{wanted} cannot run this bundle; export it with --format {RUNTIMES[wanted].format}")
    able = [wanted] if wanted else [name for name, package in RUNTIMES.items() if package.format in formats]
    for name in able:
        top_module = RUNTIMES[name].module.partition(".")[0]
        if importlib.util.find_spec(top_module):
            return name
    raise UserError(
        f"this bundle's runtime is missing: `pip install {able[0]}`, or export it in another --format (onnx, tflite)"
    )


def open_runtime(name: str, network: bytes) -> Runtime:
    """Load the file `network` into the runtime called `name`."""
    if name == "tflite-runtime" and not np.__version__.startswith("1."):
        raise UserError("tflite-runtime needs numpy 1: `pip install 'numpy<2'`")
    package = RUNTIMES[name]
    try:
        return _OnnxRuntime(network) if package.format == "onnx" else _LiteRuntime(network, package.module)
    except Exception as error:  # Each runtime has exception types of its own.
        reason = " ".join(str(error).split())[:_LONGEST_REASON]
        raise UserError(f"{name} cannot load the network: {reason}") from None
