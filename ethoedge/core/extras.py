"""Which extra brings a missing package."""

_MODULES_BY_EXTRA = {
    "tflite": ("litert_torch", "litert_quantizer", "ai_edge_litert", "flatbuffers"),
    "papers": ("imblearn", "shap", "scikit_posthocs"),
    "cluster": ("dask", "distributed"),
    "train": ("torch", "sklearn", "scipy", "safetensors", "onnx", "onnxscript", "amqtt"),
    "files": ("polars", "actfast", "matplotlib", "jinja2", "yaml", "threadpoolctl"),
}
_EXTRA_BY_MODULE = {module: extra for extra, modules in _MODULES_BY_EXTRA.items() for module in modules}
# These would next miss [train], which includes [files], so one install should bring both.
_TRAINING_JOBS = ("demo", "train", "adapt", "suggest", "suggest_mapping", "evaluate", "export", "experiment", "data")


def missing_extra(error: ModuleNotFoundError, job: str) -> str | None:
    """A message that says what to install, or None where no extra has the module.

    Args:
        error: What the import raised.
        job: The name of the command or function that the user called.
    """
    module = (error.name or "").partition(".")[0]
    extra = _EXTRA_BY_MODULE.get(module)
    if extra is None:
        return None
    if extra == "files" and job in _TRAINING_JOBS:
        extra = "train"
    return f"this needs the [{extra}] extra ({module} is missing); run pip install 'ethoedge[{extra}]'"
