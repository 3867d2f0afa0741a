"""The benchmark sets, and what the scripts share. A gateway install is enough to import it."""

import argparse
import platform
import subprocess
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ethoedge.core import defaults
from ethoedge.signals.spec import SignalSpec

if TYPE_CHECKING:
    from ethoedge.analysis.window_set import WindowSet


class BenchmarkSet(NamedTuple):
    """How one species' recordings are cut and scored."""

    signal: SignalSpec
    classes: list[str]  # those that are scored


class Cost(NamedTuple):
    """What a job took."""

    seconds: float
    peak_mib: float


ACCELERATION = ("ax", "ay", "az")
SIX_AXES = (*ACCELERATION, "gx", "gy", "gz")
SEALS = BenchmarkSet(
    signal=SignalSpec(channels=ACCELERATION, rate_hz=25, window=50),
    classes=["foraging", "grooming", "resting", "travelling"],
)
# What gulls and storks have in common.
BIRDS = BenchmarkSet(
    signal=SignalSpec(channels=ACCELERATION, rate_hz=10, window=20),
    classes=["flap", "sit", "soar", "stand", "walk"],
)
SETS = {
    "gulls": BenchmarkSet(
        signal=SignalSpec(channels=(*ACCELERATION, "speed"), rate_hz=20, window=20),
        classes=["exflap", "flap", "float", "sit", "soar", "stand", "walk"],
    ),
    "cattle": BenchmarkSet(
        signal=SignalSpec(channels=SIX_AXES, rate_hz=10, window=50),
        classes=["grazing", "resting", "standing", "walking"],
    ),
    "sea_lions": SEALS,
    "fur_seals": SEALS,
    "storks": BIRDS,
}
# People stand in for a large herd. They are reported apart from the animals.
PEOPLE = {
    "waists": BenchmarkSet(
        signal=SignalSpec(channels=ACCELERATION, rate_hz=25, window=50),
        classes=["laying", "sitting", "standing", "walking", "walking_downstairs", "walking_upstairs"],
    ),
    "wrists": BenchmarkSet(
        signal=SignalSpec(channels=ACCELERATION, rate_hz=20, window=60),
        classes=[
            *("catch", "chips", "clapping", "dribbling", "drinking", "folding", "jogging", "kicking", "pasta"),
            *("sandwich", "sitting", "soup", "stairs", "standing", "teeth", "typing", "walking", "writing"),
        ],
    ),
}
# The dogs serve only for timing, with long windows of six channels.
DOG_RATE_HZ = 16.4
DOG_WINDOW = 128  # samples
_DOG_TRAINING_STEPS = 300

CACHE = Path(__file__).resolve().parents[1] / ".cache"
_MEMORY_POLL_SECONDS = 0.005


def parser(description: str | None) -> argparse.ArgumentParser:
    """A parser with this `description`, and the data folder that every benchmark takes."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="the folder with gulls.csv.gz, cattle.csv.gz and the rest")
    return arguments


@cache
def load(folder: Path, name: str, as_bird: bool = False, overlap: int = 2) -> "WindowSet":
    """The windows of one set.

    Args:
        folder: Where the data are.
        name: One of `SETS` or `PEOPLE`.
        as_bird: Whether to cut gulls as storks are cut, for transfer between them.
        overlap: How many windows start in each window's length.
    """
    from ethoedge.analysis.cutting import cut_windows
    from ethoedge.recordings.study import read_study

    chosen = BIRDS if as_bird and name == "gulls" else (SETS | PEOPLE)[name]
    study = read_study(folder / f"{name}.csv.gz")
    return cut_windows(study, chosen.signal, overlap=overlap).with_classes(chosen.classes)


def cached_model(name: str, encoder: str = defaults.ENCODER) -> Path:
    """Where `bundle_for` keeps the model that it trains on the set `name` with `encoder`."""
    return CACHE / f"{name}-{encoder}"


def bundle_for(folder: Path, name: str, encoder: str = defaults.ENCODER, precision: str = defaults.PRECISION) -> Path:
    """A bundle for timing, kept between runs.

    Args:
        folder: Where the data are.
        name: One of `SETS`, or "dogs".
        encoder: As in `train`.
        precision: As in `export`.
    """
    import ethoedge

    model = cached_model(name, encoder)
    bundle = CACHE / f"{name}-{encoder}-{precision}.eeb"
    if not model.exists():
        settings = {"window": DOG_WINDOW / DOG_RATE_HZ, "steps": _DOG_TRAINING_STEPS} if name == "dogs" else {}
        ethoedge.train(folder / f"{name}.csv.gz", model, encoder=encoder, folds=0, **settings)
    if not bundle.exists():
        ethoedge.export_bundle(model, bundle, precision=precision)
    return bundle


def write_plain_network(folder: Path, name: str, out: Path) -> None:
    """Write the paper's TCN as float ONNX, which is what the baseline scripts run.

    Args:
        folder: Where the data are.
        name: The set to train it on.
        out: The file to write.
    """
    import ethoedge

    out.write_bytes(ethoedge.load_bundle(bundle_for(folder, name, "paper-tcn", "float32")).networks["onnx"])


def resident_mib(process: int | str, field: str = "VmHWM") -> float:
    """A process's memory.

    Args:
        process: Its id, or "self".
        field: VmHWM for the peak, or VmRSS for the present size.
    """
    status = Path(f"/proc/{process}/status").read_text()
    kib = status.partition(f"{field}:")[2].split()[0]
    return int(kib) / 1024


def measured(command: Sequence[object]) -> Cost:
    """Run `command`, which must succeed, and give its wall time and memory."""
    began = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    peak_mib = 0.0
    while process.poll() is None:  # rusage would count the memory of this process, which forked it.
        with suppress(OSError, IndexError):  # It has just ended.
            peak_mib = resident_mib(process.pid)
        time.sleep(_MEMORY_POLL_SECONDS)
    seconds = time.perf_counter() - began
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return Cost(seconds=seconds, peak_mib=peak_mib)


def show(rows: list[dict[str, Any]]) -> None:
    """Print `rows` as a Markdown table, ready for docs/figures.md."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    _print_row(headings)
    _print_row(["---"] * len(headings))
    for row in rows:
        _print_row(_cell(row.get(heading)) for heading in headings)
    print(f"({platform.machine()}, Python {platform.python_version()})\n", flush=True)


def _print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |")


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, dict):
        return ", ".join(f"{name} {share:.2f}" for name, share in sorted(value.items()))
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return str(value)
