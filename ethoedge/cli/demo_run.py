"""The whole path in one go: train, export, stream to the daemon, and judge what it finds."""

import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from ethoedge.analysis.cutting import cut_windows
from ethoedge.analysis.default_signal import choose_signal
from ethoedge.analysis.window_set import WindowSet
from ethoedge.cli import output
from ethoedge.cli.dashboard import subscribe
from ethoedge.cli.demo_casting import Holdout, choose_holdout, training_windows
from ethoedge.cli.demo_judging import JudgedCandidate, judge, streamed_starts
from ethoedge.cli.demo_streaming import stream_to_daemon
from ethoedge.cli.embedded_broker import embedded_broker
from ethoedge.export.bundling import export_bundle
from ethoedge.firmware_bridge.replay import past_epoch
from ethoedge.recordings.simulated import simulated_herd
from ethoedge.recordings.study import Study, read_study
from ethoedge.training.supervised import Recipe, fit_model, trainable

_TRAINING_STEPS = 800  # fewer than `train` takes, to keep the demo short

Narrator = Callable[..., None]  # takes lines to print


@dataclass
class DemoOutcome:
    """What `demo --json` prints."""

    simulated: bool
    withheld: str
    unseen_animals: list[str]
    found: bool  # whether a candidate is mostly the withheld behaviour
    windows: int  # that the subscriber heard
    behaviours: dict[str, int]  # those windows, by the gateway's label
    candidates: list[JudgedCandidate]  # the largest first


def run_demo(
    *, data: str | None, broker: str | None, withhold: str | None, encoder: str, narrated: bool
) -> DemoOutcome:
    """Keep a behaviour and some animals from training, and see whether a gateway finds the one in the others.

    Args:
        data: Labelled recordings, or None for a simulated herd.
        broker: A broker's URL, or None to run one for the while.
        withhold: The behaviour, or None for the liveliest common one.
        encoder: The model's.
        narrated: Whether to print each step, and the dashboard.
    """
    say: Narrator = output.say if narrated else _say_nothing
    if broker:
        subscribe(broker, "demo").close()  # A wrong URL should fail now, and not after training.
    with tempfile.TemporaryDirectory(prefix="ethoedge-demo-") as scratch:
        study = _read_or_simulate(data, Path(scratch), say)
        signal = choose_signal(study, window=None, rate=None, channels=None)
        windows, _ = trainable(cut_windows(study, signal))
        holdout = choose_holdout(windows, withhold)
        bundle = Path(scratch, "demo.eeb")
        _train_and_export(windows, holdout, encoder, bundle, say)

        with nullcontext(broker) if broker else embedded_broker() as url:
            unseen = " and ".join(holdout.animals)
            say(f"3. Streaming {unseen}, never seen in training, through a pty to the daemon and on to {url}", "")
            epoch = past_epoch(study.series)
            board = stream_to_daemon(
                [series for series in study.series if series.animal in holdout.animals],
                channels=signal.channels,
                epoch=epoch,
                bundle=bundle,
                broker=url,
                shown=narrated,
            )

    starts = streamed_starts(study, windows, epoch)
    candidates = [judge(candidate, windows, starts, holdout.behaviour) for candidate in board.candidates]
    heard = board.windows_by_behaviour
    outcome = DemoOutcome(
        simulated=data is None,
        withheld=holdout.behaviour,
        unseen_animals=holdout.animals,
        found=any(candidate.is_withheld_behaviour for candidate in candidates),
        windows=heard.total(),
        behaviours=dict(heard),
        candidates=candidates,
    )
    _tell_outcome(outcome, say)
    return outcome


def _say_nothing(*lines: str) -> None:
    pass


def _read_or_simulate(data: str | None, folder: Path, say: Narrator) -> Study:
    simulated = folder / "herd.parquet"
    if data is None:
        say("This herd is simulated: it shows the parts working together, and nothing about accuracy.")
        say("For real birds: ethoedge data fetch gulls, then ethoedge demo --data gulls.csv.gz", "")
        simulated_herd().write_parquet(simulated)
    return read_study(data or simulated)


def _train_and_export(windows: WindowSet, holdout: Holdout, encoder: str, out: Path, say: Narrator) -> None:
    known, _ = trainable(training_windows(windows, holdout))
    seen = ", ".join(animal for animal in windows.animals if animal not in holdout.animals)
    say(f"1. Training on {seen}, with {holdout.behaviour!r} withheld")
    model = fit_model(known, Recipe(encoder=encoder, steps=_TRAINING_STEPS))

    say("2. Exporting to int8 ONNX, and checking it against torch")
    bundle = export_bundle(model)
    bundle.save(out)
    network = bundle.manifest.networks[0]
    say(f"   {network.bytes / 1e3:.0f} kB; it gives torch's label on {network.agreement:.1%} of windows")


def _tell_outcome(outcome: DemoOutcome, say: Narrator) -> None:
    say("4. What the subscriber's candidates are, by the labels that the daemon never had:")
    for candidate in outcome.candidates:
        made_of = ", ".join(f"{count} {label}" for label, count in Counter(candidate.labels).most_common())
        say(f"   {candidate.id}, in its listed sightings: {made_of}")
    verdict = "found" if outcome.found else "did not find"
    say(f"The gateway {verdict} {outcome.withheld!r}, which it was never taught.")
