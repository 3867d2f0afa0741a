"""Behaviour classification and discovery from animal-borne IMUs. docs/python.md is the guide.

Names are imported when first used, so that a gateway never loads what only a workstation has.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .core.extras import missing_extra

if TYPE_CHECKING:
    from .bundles import export_bundle, teach, undo
    from .core.bundle import Bundle, load_bundle
    from .core.errors import UserError
    from .files import classify, discover, inspect, review
    from .models import adapt, suggest, suggest_mapping, train
    from .recordings.options import ReadOptions
    from .scoring import evaluate

_HOMES = {
    "bundles": ("export_bundle", "teach", "undo"),
    "core.bundle": ("Bundle", "load_bundle"),
    "core.errors": ("UserError",),
    "files": ("classify", "discover", "inspect", "review"),
    "models": ("adapt", "suggest", "suggest_mapping", "train"),
    "recordings.options": ("ReadOptions",),
    "scoring": ("evaluate",),
}
__all__ = [
    "Bundle",
    "ReadOptions",
    "UserError",
    "adapt",
    "classify",
    "discover",
    "evaluate",
    "export_bundle",
    "inspect",
    "load_bundle",
    "review",
    "suggest",
    "suggest_mapping",
    "teach",
    "train",
    "undo",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            try:
                return getattr(importlib.import_module(f".{module}", __name__), name)
            except ModuleNotFoundError as error:
                raise ModuleNotFoundError(missing_extra(error, name) or error.msg, name=error.name) from error
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
