"""The bundle: one zip file with all that a gateway needs. It is read into memory, never unpacked or run."""

import hashlib
import io
import zipfile
import zlib
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.files import atomic_file
from ethoedge.core.formats import refuse_newer, stated_format
from ethoedge.discovery.calibration import Calibration
from ethoedge.discovery.herd import HerdDiscovery
from ethoedge.discovery.reference import Reference
from ethoedge.inference.inputs import InputSpec
from ethoedge.inference.lessons import Lesson, with_lessons
from ethoedge.signals.spec import SignalSpec

FORMAT = 1
MAX_BYTES = 256 << 20
Format = Literal["onnx", "tflite"]
Precision = Literal["int8", "float32"]
_MANIFEST, _SEAL = "manifest.json", "manifest.sha256"


class NetworkReport(msgspec.Struct):
    """One exported network, as export measured it."""

    format: Format
    precision: Precision
    recipe: str
    bytes: int
    int8_weights: float
    int8_arithmetic: bool
    agreement: float  # the share of checked windows that get torch's label
    macro_f1_before: float
    macro_f1_after: float
    latency_ms: float

    @property
    def file(self) -> str:
        return f"network.{self.format}"


class Manifest(msgspec.Struct):
    format: int
    signal: SignalSpec
    classes: list[str]
    multi_label: bool
    encoder: str
    inputs: InputSpec
    networks: list[NetworkReport]
    calibration: Calibration
    lessons: dict[str, str] = {}  # candidate id to the name taught; "" is dismissed
    checksums: dict[str, str] = {}


@dataclass
class Bundle:
    manifest: Manifest
    networks: dict[str, bytes]  # by format
    trained_reference: Reference
    examples: np.ndarray  # raw windows of the known classes; they are the test vectors too
    example_labels: np.ndarray
    expected: dict[str, np.ndarray]  # the examples' logits, by format
    lessons: list[Lesson] = field(default_factory=list)

    @property
    def signal(self) -> SignalSpec:
        return self.manifest.signal

    @cached_property
    def names(self) -> list[str]:
        """The trained classes, then the taught ones."""
        return list(dict.fromkeys([*self.manifest.classes, *(lesson.name for lesson in self.lessons if lesson.name)]))

    @cached_property
    def reference(self) -> Reference:
        return with_lessons(self.trained_reference, self.lessons, self.names)

    @cached_property
    def id(self) -> str:
        return self._members()[_SEAL][:12].decode()

    def with_lessons(self, lessons: list[Lesson]) -> "Bundle":
        return replace(self, lessons=lessons)

    def discovery(self, budget: float | None = None) -> HerdDiscovery:
        settled = [lesson.records["descriptors"] for lesson in self.lessons]
        thresholds = self.manifest.calibration.thresholds(budget)
        return HerdDiscovery(self.signal, self.reference, self.names, thresholds, settled, self.trained_reference)

    def _members(self) -> dict[str, bytes]:
        arrays = {f"reference/{part.name}": getattr(self.trained_reference, part.name) for part in fields(Reference)}
        arrays |= {"examples/windows": self.examples, "examples/labels": self.example_labels}
        arrays |= {f"examples/{name}": logits for name, logits in self.expected.items()}
        arrays |= {f"lessons/{number}": lesson.records for number, lesson in enumerate(self.lessons)}
        members = {f"network.{name}": network for name, network in self.networks.items()}
        for name, array in arrays.items():
            np.save(buffer := io.BytesIO(), array, allow_pickle=False)
            members[f"{name}.npy"] = buffer.getvalue()
        manifest = msgspec.structs.replace(
            self.manifest,
            lessons={lesson.candidate: lesson.name for lesson in self.lessons},
            checksums={name: _digest(data) for name, data in members.items()},
        )
        text = msgspec.json.format(msgspec.json.encode(manifest))
        return {_MANIFEST: text, _SEAL: _digest(text).encode(), **members}

    def save(self, path: Path) -> None:
        with atomic_file(Path(path)) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name, data in self._members().items():
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def load_bundle(path: Path | str) -> Bundle:
    path = Path(path)
    if path.is_dir():
        raise UserError(f"{path} is a folder, not a bundle; make one with `ethoedge export {path} --out FILE`")
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                    raise ValueError(f"it unpacks to over {MAX_BYTES >> 20} MiB")
                return _read(archive, path)
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, OSError, RuntimeError) as error:
            raise UserError(f"{path} is damaged or not a bundle ({error}); copy or export it again") from None


def _read(archive: zipfile.ZipFile, path: Path) -> Bundle:
    text = archive.read(_MANIFEST)
    refuse_newer(path, "bundle", stated_format(text), FORMAT)
    if archive.read(_SEAL).decode() != _digest(text):
        raise ValueError("its manifest fails its checksum")
    manifest = msgspec.json.decode(text, type=Manifest)
    members = {name: archive.read(name) for name in manifest.checksums}
    for name, data in members.items():
        if _digest(data) != manifest.checksums[name]:
            raise ValueError(f"{name} fails its checksum")

    def array(name: str) -> np.ndarray:
        return np.load(io.BytesIO(members[f"{name}.npy"]), allow_pickle=False)

    bundle = Bundle(
        manifest,
        {network.format: members[network.file] for network in manifest.networks},
        Reference(*(array(f"reference/{part.name}") for part in fields(Reference))),
        array("examples/windows"),
        array("examples/labels"),
        {network.format: array(f"examples/{network.format}") for network in manifest.networks},
        [Lesson(*entry, array(f"lessons/{number}")) for number, entry in enumerate(manifest.lessons.items())],
    )
    bundle.id = _digest(text)[:12]
    return bundle
