"""The bundle: all that a gateway needs, and the name under which each part is stored."""

import io
import zipfile
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.formats import Members
from ethoedge.discovery.calibration import Calibration
from ethoedge.discovery.herd import HerdDiscovery
from ethoedge.discovery.reference import Reference
from ethoedge.inference.bundle_archive import MANIFEST, SEAL, checksum, read_archive, write_archive
from ethoedge.inference.inputs import InputSpec
from ethoedge.inference.lessons import Lesson, with_lessons
from ethoedge.signals.spec import SignalSpec

Format = Literal["onnx", "tflite"]
Precision = Literal["int8", "float32"]
_ID_DIGITS = 12
_SIGNS_OF_DAMAGE = (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, OSError, RuntimeError)


class NetworkReport(msgspec.Struct):
    """One exported network, as export measured it."""

    format: Format
    precision: Precision
    recipe: str  # how it was quantized
    bytes: int
    int8_weights: float  # the share of its stored numbers
    int8_arithmetic: bool
    agreement: float  # the share of checked windows that get torch's label
    macro_f1_before: float
    macro_f1_after: float
    latency_ms: float  # for one window, on the exporting machine


class Manifest(msgspec.Struct):
    """What a bundle says of itself, stored as JSON under these names."""

    format: int
    signal: SignalSpec
    classes: list[str]  # the trained ones
    multi_label: bool
    encoder: str
    inputs: InputSpec
    networks: list[NetworkReport]
    calibration: Calibration
    lessons: dict[str, str] = {}  # candidate id to the name taught; "" is dismissed
    checksums: dict[str, str] = {}  # by member


@dataclass
class Bundle:
    """An exported model, with its novelty reference and whatever it has since been taught."""

    manifest: Manifest
    networks: dict[str, bytes]  # by format
    trained_reference: Reference
    examples: np.ndarray  # (examples, channels, samples) of the known classes; they are the test vectors too
    example_labels: np.ndarray  # (examples,) class numbers
    expected: dict[str, np.ndarray]  # the examples' logits, (examples, classes), by format
    lessons: list[Lesson] = field(default_factory=list)

    @property
    def signal(self) -> SignalSpec:
        """The windows that it takes."""
        return self.manifest.signal

    @cached_property
    def names(self) -> list[str]:
        """The trained classes, then the taught ones."""
        taught = [lesson.name for lesson in self.lessons if lesson.name]
        return list(dict.fromkeys([*self.manifest.classes, *taught]))

    @cached_property
    def reference(self) -> Reference:
        """The known behaviours, trained and taught."""
        return with_lessons(self.trained_reference, self.lessons, self.names)

    @cached_property
    def id(self) -> str:
        """The start of its seal, which changes with any of its content."""
        return _to_members(self)[SEAL].decode()[:_ID_DIGITS]

    def with_lessons(self, lessons: list[Lesson]) -> "Bundle":
        """A copy that has been taught these `lessons` and no others."""
        return replace(self, lessons=lessons)

    def discovery(self, budget: float | None = None) -> HerdDiscovery:
        """Discovery from empty state, allowing `budget` false candidates per 10,000 windows; None is as exported."""
        return HerdDiscovery(
            spec=self.signal,
            reference=self.reference,
            names=self.names,
            calibration=self.manifest.calibration,
            budget=budget,
            settled=[lesson.records["descriptors"] for lesson in self.lessons],
            untaught=self.trained_reference,
        )

    def save(self, path: Path | str) -> None:
        """Write it to `path`, whole or not at all."""
        write_archive(Path(path), _to_members(self))


def load_bundle(path: Path | str) -> Bundle:
    """Open a bundle that this release or an earlier one wrote.

    Args:
        path: The file that `export` or `teach` wrote.
    """
    path = Path(path)
    if path.is_dir():
        raise UserError(f"{path} is a folder, not a bundle; make one with `ethoedge export {path} --out FILE`")
    with path.open("rb") as file:
        try:
            contents = read_archive(file, path)
            bundle = _from_members(contents.members)
        except _SIGNS_OF_DAMAGE as error:
            raise UserError(f"{path} is damaged or not a bundle ({error}); copy or export it again") from None
    bundle.id = contents.seal[:_ID_DIGITS]  # An upgrade must not change the id that past events carry.
    return bundle


def _to_members(bundle: Bundle) -> Members:
    reference = bundle.trained_reference
    members = {f"network.{name}": network for name, network in bundle.networks.items()}
    members |= {
        "reference/descriptors.npy": _packed(reference.descriptors),
        "reference/labels.npy": _packed(reference.labels),
        "reference/mean.npy": _packed(reference.mean),
        "reference/projection.npy": _packed(reference.projection),
        "reference/radii.npy": _packed(reference.radii),
        "reference/usual.npy": _packed(reference.usual),
        "reference/transitions.npy": _packed(reference.transitions),
        "reference/more_descriptors.npy": _packed(reference.more_descriptors),
        "reference/more_labels.npy": _packed(reference.more_labels),
        "reference/unlabelled.npy": _packed(reference.unlabelled),
        "examples/windows.npy": _packed(bundle.examples),
        "examples/labels.npy": _packed(bundle.example_labels),
    }
    members |= {f"examples/{name}.npy": _packed(logits) for name, logits in bundle.expected.items()}
    members |= {f"lessons/{number}.npy": _packed(lesson.records) for number, lesson in enumerate(bundle.lessons)}
    manifest = msgspec.structs.replace(
        bundle.manifest,
        lessons={lesson.candidate: lesson.name for lesson in bundle.lessons},
        checksums={name: checksum(data) for name, data in members.items()},
    )
    text = msgspec.json.format(msgspec.json.encode(manifest))
    return {MANIFEST: text, SEAL: checksum(text).encode(), **members}


def _from_members(members: Members) -> Bundle:
    manifest = msgspec.json.decode(members[MANIFEST], type=Manifest)
    network_formats = [network.format for network in manifest.networks]
    reference = Reference(
        descriptors=_unpacked(members["reference/descriptors.npy"]),
        labels=_unpacked(members["reference/labels.npy"]),
        mean=_unpacked(members["reference/mean.npy"]),
        projection=_unpacked(members["reference/projection.npy"]),
        radii=_unpacked(members["reference/radii.npy"]),
        usual=_unpacked(members["reference/usual.npy"]),
        transitions=_unpacked(members["reference/transitions.npy"]),
        more_descriptors=_unpacked(members["reference/more_descriptors.npy"]),
        more_labels=_unpacked(members["reference/more_labels.npy"]),
        unlabelled=_unpacked(members["reference/unlabelled.npy"]),
    )
    lessons = [
        Lesson(candidate=candidate, name=name, records=_unpacked(members[f"lessons/{number}.npy"]))
        for number, (candidate, name) in enumerate(manifest.lessons.items())
    ]
    return Bundle(
        manifest=manifest,
        networks={name: members[f"network.{name}"] for name in network_formats},
        trained_reference=reference,
        examples=_unpacked(members["examples/windows.npy"]),
        example_labels=_unpacked(members["examples/labels.npy"]),
        expected={name: _unpacked(members[f"examples/{name}.npy"]) for name in network_formats},
        lessons=lessons,
    )


def _packed(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _unpacked(member: bytes) -> np.ndarray:
    return np.load(io.BytesIO(member), allow_pickle=False)
