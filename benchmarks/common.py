"""The benchmark sets, and what the scripts share."""

import argparse
import platform
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ethoedge.core.signal import SignalSpec

if TYPE_CHECKING:
    from ethoedge.training.dataset import WindowSet

ACCELERATION = ("ax", "ay", "az")
SIX_AXES = (*ACCELERATION, "gx", "gy", "gz")
SEAL = SignalSpec(ACCELERATION, 25, 50)
BIRD = SignalSpec(ACCELERATION, 10, 20)
SHARED_BY_BIRDS = ["flap", "sit", "soar", "stand", "walk"]
# name: (signal, the classes that are scored)
SETS = {
    "gulls": (
        SignalSpec((*ACCELERATION, "speed"), 20, 20),
        ["exflap", "flap", "float", "sit", "soar", "stand", "walk"],
    ),
    "cattle": (SignalSpec(SIX_AXES, 10, 50), ["grazing", "resting", "standing", "walking"]),
    "sea_lions": (SEAL, ["foraging", "grooming", "resting", "travelling"]),
    "fur_seals": (SEAL, ["foraging", "grooming", "resting", "travelling"]),
    "storks": (BIRD, SHARED_BY_BIRDS),
}
CACHE = Path(__file__).resolve().parents[1] / ".cache"


def parser(description: str | None) -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(description=description)
    found.add_argument("data", type=Path, help="the folder with gulls.csv.gz, cattle.csv.gz and the rest")
    return found


@cache
def load(folder: Path, name: str, as_bird: bool = False, overlap: int = 2) -> "WindowSet":
    from ethoedge.recordings.study import read_study
    from ethoedge.training.dataset import cut_windows

    signal, classes = (BIRD, SHARED_BY_BIRDS) if as_bird and name == "gulls" else SETS[name]
    return cut_windows(read_study(folder / f"{name}.csv.gz"), signal, overlap=overlap).with_classes(classes)


def show(rows: list[dict[str, Any]]) -> None:
    """A Markdown table, ready for docs/figures.md."""

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)

    names = list(dict.fromkeys(name for row in rows for name in row))
    for line in (names, ["---"] * len(names), *([cell(row.get(name)) for name in names] for row in rows)):
        print(f"| {' | '.join(line)} |")
    print(f"({platform.machine()}, Python {platform.python_version()})\n", flush=True)
