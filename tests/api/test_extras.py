"""A function that finds a package missing only once it is called names the extra, as its command does."""

import sys

import pytest
from kit import cli

from ethoedge.api.verbs import verb

TRAIN_PACKAGES = ["torch", "scipy", "sklearn", "onnx", "safetensors"]
FILES_PACKAGES = ["polars", "matplotlib", "jinja2"]


def error_without(packages, call):
    """The last line that Python prints when `call` runs where `packages` are not installed."""
    script = f"import sys; sys.modules.update(dict.fromkeys({packages})); import ethoedge; ethoedge.{call}"
    return cli(command=[sys.executable, "-c", script]).stderr.splitlines()[-1]


def test_export_on_a_plain_install(model_path):
    error = error_without(TRAIN_PACKAGES + FILES_PACKAGES, f"export_bundle('{model_path}')")
    assert error.startswith("ModuleNotFoundError") and error.endswith("pip install 'ethoedge[train]'")


def test_what_needs_torch_on_an_install_for_files(model_path, bundle_path, known_csv):
    for call in (
        f"evaluate('{model_path}', '{known_csv}')",
        f"discover('{bundle_path}', '{known_csv}', method='paper')",
    ):
        assert error_without(TRAIN_PACKAGES, call).endswith("pip install 'ethoedge[train]'")


def test_a_module_that_no_extra_brings_is_reported_as_it_is():
    with pytest.raises(ModuleNotFoundError, match=r"^No module named 'no_such_module'$"), verb("export"):
        import no_such_module  # noqa: F401
