"""The benchmark sets, and what the scripts share."""

import argparse
import platform
import subprocess
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ethoedge.signals.spec import SignalSpec

if TYPE_CHECKING:
    from ethoedge.analysis.window_set import WindowSet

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
    from ethoedge.analysis.cutting import cut_windows
    from ethoedge.recordings.study import read_study

    signal, classes = (BIRD, SHARED_BY_BIRDS) if as_bird and name == "gulls" else SETS[name]
    return cut_windows(read_study(folder / f"{name}.csv.gz"), signal, overlap=overlap).with_classes(classes)


def bundle_for(folder: Path, name: str, encoder: str = "tcn", precision: str = "int8") -> Path:
    """A bundle for timing, kept between runs. The dogs' has windows of 128 samples by 6 channels."""
    import ethoedge

    model, bundle = CACHE / f"{name}-{encoder}", CACHE / f"{name}-{encoder}-{precision}.eeb"
    if not model.exists():
        settings = {"window": 128 / 16.4, "steps": 300} if name == "dogs" else {}
        ethoedge.train(folder / f"{name}.csv.gz", model, encoder=encoder, folds=0, **settings)
    if not bundle.exists():
        ethoedge.export_bundle(model, bundle, precision=precision)
    return bundle


def resident_mib(process: int | str, field: str = "VmHWM") -> float:
    """The peak, or with VmRSS the present size."""
    return int(Path(f"/proc/{process}/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024


def measured(command: list[object]) -> tuple[float, float]:
    """A command's seconds and peak MiB."""
    began = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    peak = 0.0
    while process.poll() is None:  # rusage would count the memory of this process, which forked it.
        with suppress(OSError, IndexError):
            peak = resident_mib(process.pid)
        time.sleep(0.005)
    seconds = time.perf_counter() - began
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return seconds, peak


def show(rows: list[dict[str, Any]]) -> None:
    """A Markdown table, ready for docs/figures.md."""

    def cell(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{name} {share:.2f}" for name, share in sorted(value.items()))
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)

    names = list(dict.fromkeys(name for row in rows for name in row))
    for line in (names, ["---"] * len(names), *([cell(row.get(name)) for name in names] for row in rows)):
        print(f"| {' | '.join(line)} |")
    print(f"({platform.machine()}, Python {platform.python_version()})\n", flush=True)
