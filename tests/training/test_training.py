"""`train`, `evaluate` and the model's folder, from end to end."""

import json
import os
import select
import shutil
import signal
import subprocess
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
import torch
from kit import cli, cli_json
from rig import ETHOEDGE

import ethoedge
from ethoedge import UserError
from ethoedge.core.formats import MODEL
from ethoedge.training.model import load_model


def weights(model):
    return torch.cat([tensor.flatten().float() for tensor in model.network.state_dict().values()])


def test_the_same_seed_gives_the_same_model(known_csv):
    first, again, other = (weights(ethoedge.train(known_csv, steps=20, folds=0, seed=seed)) for seed in (3, 3, 4))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_validating_on_other_threads_changes_neither_model_nor_scores(known_csv):
    alone, first, second = (ethoedge.train(known_csv, steps=30, folds=folds) for folds in (0, 3, 3))
    assert torch.equal(weights(alone), weights(first))
    assert first.description.scores == second.description.scores


def test_a_terminal_shows_progress_and_ctrl_c_stops_every_thread(known_csv, tmp_path):
    terminal, its_end = os.openpty()
    command = [*ETHOEDGE, "train", known_csv, "--out", tmp_path / "m", "--steps", "1000000"]
    with subprocess.Popen(command, stderr=its_end, env=os.environ | {"TERM": "xterm"}) as training:
        os.close(its_end)
        shown = b""
        try:
            while b"Training" not in shown:
                shown += os.read(terminal, 4096)
            training.send_signal(signal.SIGINT)
            with suppress(OSError):  # A pty whose other end has closed raises in place of ending.
                while select.select([terminal], [], [], 30)[0] and len(shown) < 200_000:
                    shown += os.read(terminal, 4096)
            assert training.wait(30) == 130
        finally:
            training.kill()
            os.close(terminal)
    assert not list(tmp_path.iterdir())


def test_two_animals_two_axes_and_a_class_in_one_animal(herd, tmp_path):
    two = herd.filter(
        pl.col("animal").is_in(["sim1", "sim2"]), (pl.col("label") != "shaking") | (pl.col("animal") == "sim1")
    )
    two.drop("ay").write_csv(tmp_path / "two.csv")
    done = cli("train", tmp_path / "two.csv", "--out", tmp_path / "m", "--channels", "ax,az", "--steps", 120)
    assert "'shaking' is seen in one animal only (sim1)" in done.stdout
    about = load_model(tmp_path / "m").description
    assert (about.signal.channels, len(about.classes)) == (("ax", "az"), 4)
    assert about.scores.classes["shaking"].recall == 0  # No fold that scores it has seen it: validation does not leak.
    assert about.scores.classes["walking"].recall > 0.9
    assert "Confusion matrix" in (tmp_path / "m/report.html").read_text()


def test_a_model_and_its_bundle_score_alike_by_class_and_animal(model_path, bundle_path, unseen_csv, tmp_path):
    (tmp_path / "map.csv").write_text("Label;Class\nShaking;\n")
    of_model = cli_json(
        "evaluate", model_path, unseen_csv, "--mapping", tmp_path / "map.csv", "--report", tmp_path / "r.html"
    )
    of_bundle = ethoedge.evaluate(bundle_path, unseen_csv)
    assert of_model["macro_f1"] > 0.95
    assert set(of_model["animals"]) == {"sim4", "sim5"}
    assert of_bundle.classes["resting"].recall == pytest.approx(of_model["classes"]["resting"]["recall"], abs=0.01)
    assert of_bundle.classes["shaking"].f1 == 0
    assert "does not know shaking" in of_bundle.notes[0]
    assert "sim5" in (tmp_path / "r.html").read_text()


def test_real_gulls_are_classified_on_an_unseen_bird(gull_bundle, gulls):
    scores = ethoedge.evaluate(gull_bundle("tcn"), gulls[1])
    assert min(scores.classes[name].f1 for name in ("flap", "float")) > 0.85


def test_a_saved_model_comes_back_with_its_weights_and_sample(known_csv, tmp_path):
    trained = ethoedge.train(known_csv, steps=1, folds=0)
    trained.seen[::2] = False
    trained.save(tmp_path / "m")
    loaded = load_model(tmp_path / "m")
    assert loaded.description == trained.description
    assert torch.equal(weights(loaded), weights(trained))
    np.testing.assert_array_equal(loaded.sample.values, trained.sample.values.astype(np.float16))
    np.testing.assert_array_equal(loaded.sample.labels, trained.sample.labels)
    np.testing.assert_array_equal(loaded.sample.animal, trained.sample.animal)
    np.testing.assert_array_equal(loaded.sample.start, trained.sample.start)
    np.testing.assert_array_equal(loaded.seen, trained.seen)


def test_a_damaged_or_newer_model_is_refused(model_path, tmp_path):
    folder = shutil.copytree(model_path, tmp_path / "m")
    (folder / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(UserError, match="damaged"):
        load_model(folder)
    (folder / "weights.safetensors").unlink()
    with pytest.raises(UserError, match=r"damaged .*weights\.safetensors"):
        load_model(folder)
    (folder / "model.json").write_text(json.dumps({"format": MODEL.version + 1}))
    with pytest.raises(UserError, match="upgrade"):
        load_model(folder)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("encoder", ["tcn", "gru-attention"])
def test_training_uses_cuda_and_repeats(known_csv, encoder):
    torch.cuda.reset_peak_memory_stats()
    first, again = (weights(ethoedge.train(known_csv, encoder=encoder, steps=30, folds=0)) for _ in range(2))
    assert torch.cuda.max_memory_allocated() > 0
    assert torch.equal(first, again)
