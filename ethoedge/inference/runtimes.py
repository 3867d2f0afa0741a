"""onnxruntime and the two TFLite runtimes behind one call: inputs in, logits and embeddings out."""

import importlib
import importlib.util
import threading
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ethoedge.core.errors import UserError

# By preference, with the format that each reads and the module that has its interpreter.
RUNTIMES = {
    "onnxruntime": ("onnx", "onnxruntime"),
    "ai-edge-litert": ("tflite", "ai_edge_litert.interpreter"),
    "tflite-runtime": ("tflite", "tflite_runtime.interpreter"),
}


class Runtime(Protocol):
    def __call__(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]: ...


class _Onnx:
    def __init__(self, network: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        self._names = [entry.name for entry in self._session.get_inputs()]
        self._outputs = [entry.name for entry in self._session.get_outputs()]

    def __call__(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self._session.run(self._outputs, dict(zip(self._names, inputs)))


class _Lite:
    """The converter fixes the batch at one window, so no window can sway another."""

    def __init__(self, network: bytes, module: str) -> None:
        self._interpreter = importlib.import_module(module).Interpreter(model_content=network, num_threads=1)
        self._interpreter.allocate_tensors()
        self._in_use = threading.Lock()  # An interpreter has one set of tensors, and `classify` calls from threads.
        signature = self._interpreter.get_signature_runner()
        self._inputs, self._outputs = (
            [(entry["index"], *entry["quantization"]) for _, entry in sorted(details.items())]
            for details in (signature.get_input_details(), signature.get_output_details())
        )

    def __call__(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        interpreter = self._interpreter
        tensors = [
            (index, np.clip(np.rint(values / scale) + zero, -128, 127).astype(np.int8) if scale else values)
            for values, (index, scale, zero) in zip(inputs, self._inputs)
        ]
        rows: list[list[np.ndarray]] = [[] for _ in self._outputs]
        with self._in_use:
            for at in range(len(inputs[0])):
                for index, values in tensors:
                    interpreter.set_tensor(index, values[at : at + 1])
                interpreter.invoke()
                for collected, output in zip(rows, self._outputs):
                    collected.append(interpreter.get_tensor(output[0]))
        joined = [collected[0] if len(collected) == 1 else np.concatenate(collected) for collected in rows]
        return [
            (v.astype(np.float32) - zero) * scale if scale else v for v, (_, scale, zero) in zip(joined, self._outputs)
        ]


def choose_runtime(formats: Sequence[str], wanted: str | None = None) -> str:
    if wanted and wanted not in RUNTIMES:
        raise UserError(f"unknown runtime {wanted!r}; choose from {', '.join(RUNTIMES)}")
    able = [name for name, (kind, _) in RUNTIMES.items() if kind in formats and wanted in (None, name)]
    if not able:
        raise UserError(f"{wanted} cannot run this bundle; export it with --format {RUNTIMES[wanted or ''][0]}")
    for name in able:
        if importlib.util.find_spec(RUNTIMES[name][1].partition(".")[0]):
            return name
    raise UserError(
        f"this bundle's runtime is missing: `pip install {able[0]}`, or export it in another --format (onnx, tflite)"
    )


def open_runtime(name: str, network: bytes) -> Runtime:
    if name == "tflite-runtime" and not np.__version__.startswith("1."):
        raise UserError("tflite-runtime needs numpy 1: `pip install 'numpy<2'`")
    try:
        return _Onnx(network) if name == "onnxruntime" else _Lite(network, RUNTIMES[name][1])
    except Exception as error:  # Each runtime has exception types of its own.
        raise UserError(f"{name} cannot load the network: {' '.join(str(error).split())[:200]}") from None
