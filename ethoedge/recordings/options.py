"""What a user tells the reader when a file cannot."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ReadOptions:
    """How to read recordings and their annotations. Everything is optional; docs/data.md has examples.

    Attributes:
        columns: What each column holds: "time=Stamp,ax=X,ay=Y,az=Z" by header, or "time,-,ax,ay,az" by position,
            where `-` skips one. Empty recognises the layout from the header.
        units: The file's units, such as "m/s2,rad/s", or "512/g@2048" for raw counts. They win over those that the
            header or the layout states.
        rate: Samples a second, for a table with no times.
        date_order: "dmy", "mdy" or "ymd", for dates whose day and month could be swapped.
        timezone: The zone of times that name none, such as "Europe/Amsterdam".
        deployments: A table of tag, animal, from and to, for data whose animal column holds tags.
        annotations: Exports from BORIS, ELAN or Audacity, or tables of start, end and label.
        offset: For one video: the data's time at which it starts, as a date or as seconds into the data.
        sync: For many videos: a table of observation, subject, animal and start.
        point_seconds: The length given to each point event, centred on it. 0 leaves them out.
    """

    columns: str = ""
    units: str = ""
    rate: float | None = None
    date_order: str = ""
    timezone: str = "UTC"
    deployments: Path | None = None
    annotations: tuple[Path, ...] = ()
    offset: str = ""
    sync: Path | None = None
    point_seconds: float = 0.0
