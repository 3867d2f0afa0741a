"""Behaviour classification and discovery from animal-borne IMUs. docs/python.md is the guide.

Names are imported when first used, so that a gateway never loads what only a workstation has.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from ethoedge.core.extras import missing_extra

if TYPE_CHECKING:
    from ethoedge.api.bundles import export_bundle, teach, undo
    from ethoedge.api.files import classify, discover, inspect, review
    from ethoedge.api.models import adapt, suggest, suggest_mapping, train
    from ethoedge.api.scoring import evaluate
    from ethoedge.core.errors import UserError
    from ethoedge.inference.bundle import Bundle, load_bundle
    from ethoedge.recordings.options import ReadOptions

# Python started in a clone finds this folder before any installed copy. There, four parts lie beside it.
_PARENT = os.path.dirname(__path__[0])
if os.path.isdir(os.path.join(_PARENT, "firmware_bridge")):
    __path__.append(_PARENT)

_NAMES_BY_MODULE = {
    "ethoedge.api.bundles": ("export_bundle", "teach", "undo"),
    "ethoedge.api.files": ("classify", "discover", "inspect", "review"),
    "ethoedge.api.models": ("adapt", "suggest", "suggest_mapping", "train"),
    "ethoedge.api.scoring": ("evaluate",),
    "ethoedge.core.errors": ("UserError",),
    "ethoedge.inference.bundle": ("Bundle", "load_bundle"),
    "ethoedge.recordings.options": ("ReadOptions",),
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
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            try:
                return getattr(importlib.import_module(module), name)
            except ModuleNotFoundError as error:
                raise ModuleNotFoundError(missing_extra(error, name) or error.msg, name=error.name) from error
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
