"""Write the tutorial's inputs into the current folder: a simulated herd in a logger's and in BORIS's own layouts."""

from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from ethoedge.recordings.simulated import simulated_herd

START = datetime(2024, 5, 13, 9)  # UTC
FILMED = ["sim1", "sim2", "sim3"]
NEVER_FILMED = "shaking"  # the behaviour that the tutorial discovers
VIDEO_DELAY_SECONDS = 30  # from the start of a collar's recording to the start of its video


def write_axy(samples: pl.DataFrame, path: str) -> None:
    """Write `samples` to `path` as a Technosmart Axy logger exports them."""
    moment = START + pl.duration(milliseconds=(pl.col("time") * 1000).round())
    timestamp = moment.dt.strftime("%d/%m/%Y %H:%M:%S%.3f")
    samples.select(TagID="animal", Timestamp=timestamp, X="ax", Y="ay", Z="az").write_csv(path)


def write_boris(samples: pl.DataFrame, path: str) -> None:
    """Write the labels of `samples` to `path` as BORIS exports them: a row a bout, timed from its video's start."""
    bouts = samples.group_by("animal", pl.col("label").rle_id().alias("bout"), maintain_order=True).agg(
        pl.col("label").first(),
        start=pl.col("time").min() - VIDEO_DELAY_SECONDS,
        stop=pl.col("time").max() - VIDEO_DELAY_SECONDS,
    )
    on_video = bouts.filter(pl.col("label") != NEVER_FILMED, pl.col("start") >= 0)
    events = on_video.select(
        ("video of " + pl.col("animal")).alias("Observation id"),
        pl.lit("focal").alias("Subject"),
        pl.col("label").alias("Behavior"),
        pl.col("start").alias("Start (s)"),
        pl.col("stop").alias("Stop (s)"),
    )
    events.write_csv(path, separator="\t", float_precision=3)


def write_sync(path: str) -> None:
    """Write to `path` when each video began, and which animal its subject is."""
    began = START + timedelta(seconds=VIDEO_DELAY_SECONDS)
    rows = [f"video of {animal},focal,{animal},{began.isoformat()}Z\n" for animal in FILMED]
    Path(path).write_text("observation,subject,animal,start\n" + "".join(rows))


def main() -> None:
    """Write the five files."""
    herd = simulated_herd()
    filmed = herd.filter(pl.col("animal").is_in(FILMED))
    write_axy(filmed.filter(pl.col("label") != NEVER_FILMED), "collars.csv")
    write_axy(herd.filter(animal="sim4"), "season.csv")
    write_axy(herd.filter(animal="sim5"), "live.csv")
    write_boris(filmed, "boris.tsv")
    write_sync("sync.csv")


if __name__ == "__main__":
    main()
