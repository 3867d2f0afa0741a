"""What kind of file a path is, by its first bytes; and the first lines of one that is text."""

import gzip
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import HEADER_SEARCH_LINES, LINE_END, decode
from ethoedge.signals import witmotion

TABLE_ENDINGS = (".csv", ".csv.gz", ".tsv", ".tsv.gz", ".parquet", ".txt")
LOGGER_ENDINGS = (".cwa", ".bin", ".gt3x")

_MAGIC_BYTES = 32
_HEAD_BYTES = 1 << 20  # in which the header is looked for
_GZIP_MAGIC = b"\x1f\x8b"
_ZIP_MAGIC = b"PK\x03\x04"
_NOT_ASCII = bytes(range(128, 256))
_HOW_TO_EXPORT = {
    _ZIP_MAGIC: "it is a spreadsheet or a zip archive; save the sheet as CSV, or unpack the archive",
    b"\xd0\xcf\x11\xe0": "it is an Excel 97 workbook; save the sheet as CSV",
    b"MATLAB": "it is a MATLAB file; save the samples as CSV with writetable",
    b"\x89HDF": "it is an HDF5 or NetCDF file; save the samples as CSV or Parquet",
    b"CDF\x01": "it is a NetCDF file; save the samples as CSV or Parquet",
    b"RIFF": "it is a WAV file; export the samples as CSV",
}


class FileKind(Enum):
    """Each has a reader of its own."""

    TEXT = auto()
    PARQUET = auto()
    SD_CARD = auto()  # WitMotion's
    LOGGER = auto()  # Axivity .cwa, GENEActiv .bin or ActiGraph .gt3x


class TextHead(NamedTuple):
    """How a text file begins."""

    lines: list[str]  # those in which a header may be, without their line ends
    encoding: str
    is_zipped: bool
    has_lone_returns: bool  # as old Macs ended their lines


def kind_of(path: Path) -> FileKind:
    """The kind of the file at `path`. One that must be exported first is refused, with the way to do it."""
    with path.open("rb") as file:
        magic = file.read(_MAGIC_BYTES)
    if magic.startswith(b"PAR1"):
        return FileKind.PARQUET
    is_gt3x = magic.startswith(_ZIP_MAGIC) and path.suffix.lower() == ".gt3x"
    if is_gt3x or magic.startswith((b"MD\xfc\x03", b"Device Identity")):
        return FileKind.LOGGER
    # A frame starts with letters such as "UQ" or "Ua", as a header could.
    if magic[:1] == bytes([witmotion.SYNC]) and magic[1:2] in b"PQRSa" and min(magic) < ord("\t"):
        return FileKind.SD_CARD
    for start, advice in _HOW_TO_EXPORT.items():
        if magic.startswith(start):
            raise UserError(advice)
    return FileKind.TEXT


def read_head(path: Path) -> TextHead:
    """The beginning of the text file at `path`, gzipped or not."""
    with path.open("rb") as file:
        is_zipped = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
        file.seek(0)
        data = (gzip.GzipFile(fileobj=file) if is_zipped else file).read(_HEAD_BYTES)
    is_cut = len(data) == _HEAD_BYTES
    text, encoding = decode(data.rstrip(_NOT_ASCII) if is_cut else data)  # The cut may fall inside a character.
    lines = LINE_END.split(text, HEADER_SEARCH_LINES)
    if is_cut or len(lines) > HEADER_SEARCH_LINES:
        lines.pop()
    return TextHead(
        lines=lines, encoding=encoding, is_zipped=is_zipped, has_lone_returns="\r" in text and "\n" not in text
    )
