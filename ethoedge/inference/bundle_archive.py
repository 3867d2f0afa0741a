"""A bundle's zip file: its members, and the checksums that show damage. It is read into memory, never unpacked.

The seal is the SHA-256 of the manifest, and the manifest has that of every other member.
"""

import hashlib
import zipfile
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from ethoedge.core import formats
from ethoedge.core.files import atomic_file
from ethoedge.core.formats import Members

MANIFEST = "manifest.json"
SEAL = "manifest.sha256"
_MAX_BYTES = 256 << 20


class _Checksums(msgspec.Struct):
    """The part of the manifest that every format version has."""

    checksums: dict[str, str] = {}


class ArchiveContents(NamedTuple):
    """A bundle's members in this release's format, and the seal that they were stored with."""

    members: Members
    seal: str


def checksum(data: bytes) -> str:
    """The SHA-256 of `data`, in hexadecimal."""
    return hashlib.sha256(data).hexdigest()


def write_archive(path: Path, members: Members) -> None:
    """Write the `members` to `path`. The same members always give the same bytes."""
    with atomic_file(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def read_archive(file: BinaryIO, path: Path) -> ArchiveContents:
    """Check and upgrade the bundle in `file`, which messages call `path`.

    Damage raises ValueError, or whatever zipfile does.
    """
    with zipfile.ZipFile(file) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > _MAX_BYTES:
            raise ValueError(f"it unpacks to over {_MAX_BYTES >> 20} MiB")
        manifest = archive.read(MANIFEST)
        version = formats.stated_format(manifest)
        formats.BUNDLE.require_readable(version, path)  # A newer release may seal its bundles in another way.
        seal = archive.read(SEAL).decode()
        if seal != checksum(manifest):
            raise ValueError("its manifest fails its checksum")

        members = {MANIFEST: manifest}
        for name, expected in msgspec.json.decode(manifest, type=_Checksums).checksums.items():
            members[name] = archive.read(name)
            if checksum(members[name]) != expected:
                raise ValueError(f"{name} fails its checksum")
    return ArchiveContents(members=formats.BUNDLE.upgraded(members, version, path), seal=seal)
