"""Write the tutorial's inputs into the current folder: a simulated herd in a logger's and in BORIS's own layouts."""

from datetime import datetime
from pathlib import Path

import polars as pl

from ethoedge.recordings.simulated import simulated_herd

START = datetime(2024, 5, 13, 9)
FILMED = ["sim1", "sim2", "sim3"]
VIDEO_DELAY_S = 30

herd = simulated_herd()
filmed = herd.filter(pl.col("animal").is_in(FILMED))
stamp = (START + pl.duration(milliseconds=(pl.col("time") * 1000).round())).dt.strftime("%d/%m/%Y %H:%M:%S%.3f")
as_axy = {"TagID": "animal", "Timestamp": stamp, "X": "ax", "Y": "ay", "Z": "az"}
filmed.filter(pl.col("label") != "shaking").select(**as_axy).write_csv("collars.csv")
herd.filter(animal="sim4").select(**as_axy).write_csv("season.csv")
herd.filter(animal="sim5").select(**as_axy).write_csv("live.csv")

bouts = filmed.group_by("animal", pl.col("label").rle_id().alias("bout"), maintain_order=True).agg(
    pl.col("label").first(), start=pl.col("time").min() - VIDEO_DELAY_S, stop=pl.col("time").max() - VIDEO_DELAY_S
)
columns = {"Observation id": "video of " + pl.col("animal"), "Subject": pl.lit("focal"), "Behavior": "label"}
seen = bouts.filter(pl.col("label") != "shaking", pl.col("start") >= 0)
boris = seen.select(**columns, **{"Start (s)": "start", "Stop (s)": "stop"})
boris.write_csv("boris.tsv", separator="\t", float_precision=3)
rows = [f"video of {animal},focal,{animal},2024-05-13T09:00:{VIDEO_DELAY_S}Z\n" for animal in FILMED]
Path("sync.csv").write_text("observation,subject,animal,start\n" + "".join(rows))
