"""What a user tells the reader when a file cannot."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ReadOptions:
    """How to read recordings and their annotations. Everything is optional; docs/data.md has examples.

    Attributes:
        columns: What each column holds: "time=Stamp,ax=X,ay=Y,az=Z" by header, or "time,-,ax,ay,az" by position,
            where `-` skips one. "ax=-X" negates a column, and "speed=-" leaves one out. Empty goes by the header.
        units: The file's units, such as "m/s2,rad/s", or "512/g@2048" for raw counts. They win over those that the
            header or the layout states.
        rate: The files' samples a second, where their times cannot tell it. If every file's do, they must agree.
        date_order: "dmy", "mdy", "ymd" or "ydm", for dates whose day and month could be swapped.
        timezone: The zone of times that name none, such as "Europe/Amsterdam". A file's own zone wins.
        deployments: A table of tag, animal, from and to, for data whose animal column holds tags.
        annotations: Exports from BORIS, ELAN, Observer, Raven or Audacity, or tables of start, end and label.
        offset: For one video: the data's time at which it starts, as a date or as seconds into the data.
        sync: For many videos: a table of observation, subject, animal and start.
        point_seconds: The length given to each point event, centred on it. 0 leaves them out.
        modifiers: Whether an annotation's modifiers are part of its label, as in "groom:head".
        pattern: What each file's path says, such as "{animal}/{recording}.csv" or "*_{label}_{animal}.csv".
        axes: How the tags are worn: "y,-x,z" makes their y the x, and their -x the y.
        calibration: A table of tag or animal, units and axes, for tags that differ from one another.
        assumed_rate: The rate of a table that has no times, where neither it nor `rate` gives one.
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
    modifiers: bool = False
    pattern: str = ""
    axes: str = ""
    calibration: Path | None = None
    assumed_rate: float | None = None

    @property
    def side_tables(self) -> list[Path]:
        """The files that these options name."""
        return [Path(path) for path in (*self.annotations, self.sync, self.deployments, self.calibration) if path]
