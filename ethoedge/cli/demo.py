"""The whole path in one go, with the real daemon, a real pty and a real subscriber."""

import secrets
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ethoedge.analysis.cutting import choose_signal, cut_windows
from ethoedge.analysis.window_set import WindowSet
from ethoedge.cli.dashboard import Dashboard
from ethoedge.cli.embedded_broker import embedded_broker
from ethoedge.core.errors import UserError
from ethoedge.core.progress import stop_progress
from ethoedge.core.settings import settings
from ethoedge.edge.config import BrokerSettings
from ethoedge.edge.events import CandidateEvent
from ethoedge.edge.mqtt.subscriber import Subscriber
from ethoedge.export.bundling import export_bundle
from ethoedge.firmware_bridge.outlet import Pty
from ethoedge.firmware_bridge.replay import play, time_shifts, transmissions
from ethoedge.recordings.simulated import simulated_herd
from ethoedge.recordings.study import Study, read_study
from ethoedge.signals.features import Motion
from ethoedge.training.supervised import Recipe, fit_model, trainable

_STEPS, _STREAM_SECONDS, _SETTLE_SECONDS, _LONGEST_SECONDS = 800, 12.0, 3.0, 90.0
_COMMON = 60  # windows


def _cast(data: WindowSet, wanted: str | None) -> tuple[str, list[int]]:
    """The behaviour to withhold, and the animals to keep unseen: those that show most of it."""
    own = data.labelled & data.tiled
    counts = np.array([data.targets[own & (data.animal == animal)].sum(0) for animal in range(len(data.animals))])
    if len(data.classes) < 3 or np.count_nonzero(counts.any(1)) < 3:
        raise UserError("the demo needs three behaviours and three labelled animals")
    if wanted is None:
        spread = (counts >= _COMMON).sum(0)
        common = np.flatnonzero(spread >= min(3, spread.max()))
        activity = [
            np.median(Motion(data.spec, data.values[own & data.targets[:, c]][:1000]).activity()) for c in common
        ]
        wanted = data.classes[common[np.argmax(activity)]]
    elif wanted not in data.classes:
        raise UserError(f"there is no behaviour {wanted!r} to withhold; the data have {', '.join(data.classes)}")
    ranked = np.argsort(-counts[:, data.classes.index(wanted)], kind="stable")
    return wanted, sorted(ranked[: 1 + (len(ranked) >= 5)].tolist())


def _composition(candidate: CandidateEvent, data: WindowSet, starts: np.ndarray) -> Counter[str]:
    """The true labels at the times that the subscriber was sent."""
    made_of, labels = Counter[str](), data.labels
    for seen in candidate.sightings:
        inside = (
            (data.animal == data.animals.index(seen.tag)) & (starts > seen.start - 0.01) & (starts < seen.end - 0.01)
        )
        made_of.update(data.classes[label] if label >= 0 else "unlabelled" for label in labels[inside & data.tiled])
    return made_of


def _stop(daemon: subprocess.Popen) -> None:
    daemon.terminate()
    try:
        daemon.wait(10)
    except subprocess.TimeoutExpired:
        daemon.kill()


def _stream(study: Study, channels: tuple[str, ...], epoch: float, folder: Path, broker: str, shown: bool) -> Dashboard:
    gateway, board, stopping = f"demo-{secrets.token_hex(3)}", Dashboard(), threading.Event()
    with ExitStack() as stack:
        subscriber = Subscriber(settings({"url": broker}, BrokerSettings), f"ethoedge/{gateway}/#")
        stack.callback(subscriber.close)
        stack.callback(lambda: subscriber.clear(board.retained))
        stack.callback((pty := Pty(folder / "tags")).close)
        command = [sys.executable, "-m", "ethoedge.cli", "run", str(folder / "demo.eeb"), "--port", str(pty.link)]
        command += ["--protocol", "framed", "--broker", broker, "--state", str(folder / "state"), "--gateway", gateway]
        with (folder / "daemon.log").open("w") as log:
            stack.callback(_stop, daemon := subprocess.Popen(command, stderr=log, start_new_session=True))
        pty.wait_for_reader(timeout=30)
        longest = max(sum(s.rows / s.rate_hz for s in study.series if s.animal == animal) for animal in study.animals)
        played: list[float] = []

        def feed() -> None:
            with suppress(OSError):
                for _ in play(
                    transmissions(study.series, "framed", channels, epoch), pty.write, longest / _STREAM_SECONDS
                ):
                    if stopping.is_set():
                        break
            played.append(time.monotonic())

        (feeder := threading.Thread(target=feed, daemon=True)).start()
        stack.callback(feeder.join, 2)
        stack.callback(stopping.set)
        deadline = time.monotonic() + _LONGEST_SECONDS

        def finished() -> bool:
            if daemon.poll() is not None:
                raise UserError(f"the daemon stopped: {(folder / 'daemon.log').read_text()[-300:]}")
            return time.monotonic() > (played[0] + _SETTLE_SECONDS if played else deadline)

        stop_progress()
        board.follow(subscriber, finished, shown)
    return board


def run_demo(
    data: str | None, broker: str | None, withhold: str | None, encoder: str, say: Callable[..., None], shown: bool
) -> dict[str, Any]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ethoedge-demo-")))
        if broker:
            Subscriber(settings({"url": broker}, BrokerSettings), "ethoedge/demo").close()
        if data is None:
            say("This herd is simulated: it shows the parts working together, and nothing about accuracy.")
            say("For real birds: ethoedge data fetch gulls, then ethoedge demo --data gulls.csv.gz", "")
            simulated_herd().write_parquet(folder / "herd.parquet")
        study = read_study(data or folder / "herd.parquet")
        windows = trainable(cut_windows(study, choose_signal(study, None, None, None)))[0]
        withheld, unseen = _cast(windows, withhold)
        names = [windows.animals[animal] for animal in unseen]
        known = trainable(windows[~np.isin(windows.animal, unseen)].without_class(withheld))[0]

        say(f"1. Training on {', '.join(a for a in windows.animals if a not in names)}, with {withheld!r} withheld")
        model = fit_model(known, Recipe(encoder, steps=_STEPS))
        say("2. Exporting to int8 ONNX, and checking it against torch")
        bundle = export_bundle(model)
        bundle.save(folder / "demo.eeb")
        network = bundle.manifest.networks[0]
        say(f"   {network.bytes / 1e3:.0f} kB; it gives torch's label on {network.agreement:.1%} of windows")
        url = broker or stack.enter_context(embedded_broker())
        say(
            f"3. Streaming {' and '.join(names)}, never seen in training, through a pty to the daemon and on to {url}",
            "",
        )
        epoch, played = float(int(time.time())), replace(study, series=[s for s in study.series if s.animal in names])
        board = _stream(played, windows.spec.channels, epoch, folder, url, shown)

    shifts = [
        shift
        for animal in study.animals
        for shift in time_shifts([s for s in study.series if s.animal == animal], epoch)
    ]
    starts, candidates = windows.start + np.array(shifts)[windows.series], list[dict[str, Any]]()
    say("4. What the subscriber's candidates are, by the labels that the daemon never had:")
    for candidate in sorted(board.candidates.values(), key=lambda candidate: -candidate.size):
        made_of = _composition(candidate, windows, starts)
        labelled = made_of.total() - made_of["unlabelled"]
        share = made_of[withheld] / labelled if labelled else 0.0
        about = {name: getattr(candidate, name) for name in ("id", "size", "tags", "containment", "nearest")}
        candidates.append(about | {"labels": dict(made_of), "withheld_share": share})
        say(
            f"   {candidate.id}, in its listed sightings: "
            + ", ".join(f"{n} {name}" for name, n in made_of.most_common())
        )
    found = any(candidate["withheld_share"] > 0.5 for candidate in candidates)
    say(f"The gateway {'found' if found else 'did not find'} {withheld!r}, which it was never taught.")
    behaviours = sum(board.counts.values(), Counter[str]())
    outcome = {"simulated": data is None, "withheld": withheld, "unseen_animals": names, "found": found}
    return outcome | {"windows": behaviours.total(), "behaviours": dict(behaviours), "candidates": candidates}
