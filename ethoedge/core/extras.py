"""Which extra brings a missing package."""

_EXTRAS = {
    "tflite": ("litert_torch", "litert_quantizer", "ai_edge_litert", "flatbuffers"),
    "papers": ("imblearn", "shap", "scikit_posthocs"),
    "cluster": ("dask", "distributed"),
    "train": ("torch", "sklearn", "scipy", "safetensors", "onnx", "onnxscript", "amqtt"),
    "files": ("polars", "matplotlib", "jinja2", "yaml", "threadpoolctl"),
}
_TRAINING = ("demo", "train", "adapt", "suggest", "suggest_mapping", "evaluate", "export", "experiment", "data")


def missing_extra(error: ModuleNotFoundError, job: str) -> str | None:
    """What to install for a command or function; None where no extra has the module."""
    module = (error.name or "").partition(".")[0]
    if not (extra := next((extra for extra, modules in _EXTRAS.items() if module in modules), None)):
        return None
    extra = "train" if extra == "files" and job in _TRAINING else extra
    return f"this needs the [{extra}] extra ({module} is missing); run pip install 'ethoedge[{extra}]'"
