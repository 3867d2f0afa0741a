import json

import numpy as np
import polars as pl
import pytest
import torch
from kit import cli, cli_json

import ethoedge
from ethoedge import UserError
from ethoedge.training.model import load_model


def weights(model):
    return torch.cat([tensor.flatten().float() for tensor in model.network.state_dict().values()])


def test_the_same_seed_gives_the_same_model(known_csv):
    a, b, c = (weights(ethoedge.train(known_csv, steps=20, folds=0, seed=seed)) for seed in (3, 3, 4))
    assert torch.equal(a, b) and not torch.equal(a, c)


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
    assert of_model["macro_f1"] > 0.95 and set(of_model["animals"]) == {"sim4", "sim5"}
    assert of_bundle.classes["resting"].recall == pytest.approx(of_model["classes"]["resting"]["recall"], abs=0.01)
    assert of_bundle.classes["shaking"].f1 == 0 and "does not know shaking" in of_bundle.notes[0]
    assert "sim5" in (tmp_path / "r.html").read_text()


def test_real_gulls_are_classified_on_an_unseen_bird(gull_bundle, gulls):
    scores = ethoedge.evaluate(gull_bundle("tcn"), gulls[1])
    assert min(scores.classes[name].f1 for name in ("flap", "float")) > 0.85


def test_a_damaged_or_newer_model_is_refused(model_path, tmp_path):
    load_model(model_path).save(copy := tmp_path / "m")
    np.testing.assert_array_equal(load_model(copy).sample.values, load_model(model_path).sample.values)
    (copy / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(UserError, match="damaged"):
        load_model(copy)
    (copy / "model.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(UserError, match="upgrade"):
        load_model(copy)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("encoder", ["tcn", "gru-attention"])
def test_training_uses_cuda_and_repeats(known_csv, encoder):
    torch.cuda.reset_peak_memory_stats()
    a, b = (weights(ethoedge.train(known_csv, encoder=encoder, steps=30, folds=0)) for _ in range(2))
    assert torch.cuda.max_memory_allocated() > 0 and torch.equal(a, b)
