"""Writes the tags' samples as the plain table."""

import csv
import io
import time

import msgspec
import numpy as np

from ethoedge.core.text_tables import spreadsheet_safe
from ethoedge.edge.config import RecordSettings
from ethoedge.edge.intake.source import TagSamples
from ethoedge.edge.store.sample_files import SampleFiles
from ethoedge.recordings.deployments import Deployments, wearers
from ethoedge.signals.sensors import CHANNELS, SENSOR_OF

_TIME_DECIMALS = 4
_NUMBER_COLUMNS = ("time", *CHANNELS)
_SCALES = 10.0 ** np.array([_TIME_DECIMALS, *(SENSOR_OF[name].decimals for name in CHANNELS)])
_HEADER = ",".join(("animal", *_NUMBER_COLUMNS, "label")).encode() + b"\n"
_FLUSH_S = 2.0
_FLUSH_BYTES = 1 << 20


class Recorder:
    """Turns samples into lines, and holds them for a moment so that the disk is written in bulk.

    Attributes:
        samples: How many it has been given.
    """

    def __init__(self, settings: RecordSettings, deployments: Deployments) -> None:
        """`settings` says where to write, and `deployments` which animal to name for each tag."""
        self._files = SampleFiles(settings, _HEADER)
        self._deployments = deployments
        self._held = bytearray()
        self._flushed = time.monotonic()
        self.samples = 0

    @property
    def deleted_files(self) -> int:
        """How many of its oldest files it has deleted to stay under the cap."""
        return self._files.deleted

    @property
    def problem(self) -> str:
        """Why samples are being lost; empty while they are not."""
        return self._files.problem

    def use(self, deployments: Deployments) -> None:
        """Name the animals by other `deployments` from now on."""
        self._deployments = deployments

    def add(self, samples: TagSamples) -> None:
        """Take one tag's `samples`."""
        if not len(samples.times):
            return
        times = samples.times + samples.shift
        table = np.full((len(times), len(_NUMBER_COLUMNS)), np.nan)
        table[:, _NUMBER_COLUMNS.index("time")] = times
        table[:, [_NUMBER_COLUMNS.index(name) for name in samples.channels]] = samples.values
        rows = (np.rint(table * _SCALES) / _SCALES).tolist()
        tag = samples.source.name
        for animal, worn in wearers(self._deployments, tag, times.tolist()):
            self._held += _as_lines(animal or tag, rows[worn])
        self.samples += len(times)

    def flush_if_due(self) -> None:
        """Write what is held, if it is much or has waited long."""
        if len(self._held) > _FLUSH_BYTES or time.monotonic() - self._flushed > _FLUSH_S:
            self._flush()

    def close(self) -> None:
        """Write what is held, and close the file."""
        self._flush()
        self._files.close()

    def _flush(self) -> None:
        lines = bytes(self._held)
        self._held = bytearray()
        self._flushed = time.monotonic()
        self._files.append(lines)


def _as_lines(animal: str, rows: list[list[float]]) -> bytes:
    """CSV lines of the animal, a row's numbers with NaN left empty, and an empty label."""
    cell = io.StringIO()
    csv.writer(cell, lineterminator=",").writerow([spreadsheet_safe(animal)])
    line_start = cell.getvalue().encode()
    line_end = b",\n"
    # A JSON encoder writes numbers faster than % does. It gives [[1.5,null],[2.5,null]].
    numbers = msgspec.json.encode(rows).removeprefix(b"[[").removesuffix(b"]]").replace(b"null", b"")
    return line_start + numbers.replace(b"],[", line_end + line_start) + line_end
