"""What a user tells the reader when a file cannot."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ReadOptions:
    """See docs/data.md. Everything is optional."""

    columns: str = ""  # "time=Stamp,ax=X,…" by header, or "time,ax,ay,az" by position
    units: str = ""  # such as "m/s2,rad/s" or "512/g@2048"
    rate: float | None = None  # Hz, for a table with no times
    date_order: str = ""  # "dmy", "mdy" or "ymd"
    timezone: str = "UTC"  # of times that name none
    deployments: Path | None = None
    annotations: tuple[Path, ...] = ()
    offset: str = ""  # the data's time at which the annotations' clock reads zero
    sync: Path | None = None
    point_seconds: float = 0.0  # the duration given to point events; 0 leaves them out
