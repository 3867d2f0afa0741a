"""From the labels that people wrote to the classes that a model learns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ethoedge.core.text_tables import LABEL_JOINER, name_key


class ClassTargets(NamedTuple):
    """The classes of some windows."""

    names: list[str]  # in alphabetical order
    targets: np.ndarray  # (windows, classes) mask


def classes_from_labels(labels: list[str], codes: np.ndarray, rename: Callable[[str], str] | None) -> ClassTargets:
    """Labels that differ only in letter case are one class, under their commonest spelling.

    Args:
        labels: By code. One may join several behaviours, as "walking|panting" does, and "" is unlabelled.
        codes: (windows,): each window's label.
        rename: Gives the class of each behaviour, or "" to drop it. With None, each behaviour is a class.
    """
    names_by_code = [_class_names(label, rename) for label in labels]
    windows_by_code = np.bincount(codes, minlength=len(labels))
    spelling_by_key: dict[str, str] = {}
    for code in np.argsort(-windows_by_code, kind="stable"):
        for name in sorted(names_by_code[code]):
            spelling_by_key.setdefault(name_key(name), name)

    keys = sorted(spelling_by_key)
    targets_by_code = np.zeros((len(labels), len(keys)), bool)
    for code, names in enumerate(names_by_code):
        for name in names:
            targets_by_code[code, keys.index(name_key(name))] = True
    return ClassTargets(names=[spelling_by_key[key] for key in keys], targets=targets_by_code[codes])


def _class_names(label: str, rename: Callable[[str], str] | None) -> set[str]:
    names = {name for name in label.split(LABEL_JOINER) if name}
    if rename:
        names = {rename(name) for name in names}
    return names - {""}
