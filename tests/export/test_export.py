import json
import os
from dataclasses import replace

import numpy as np
import onnx
import pytest
from kit import cli_json, refusal

import ethoedge
from ethoedge import UserError
from ethoedge.analysis.cutting import cut_windows
from ethoedge.export import to_onnx
from ethoedge.export.bundling import _divide_sample
from ethoedge.export.quiet import quietly
from ethoedge.inference import runtimes
from ethoedge.inference.classifier import Classifier
from ethoedge.recordings.study import read_study
from ethoedge.training.fitting import prepare
from ethoedge.training.model import load_model


@pytest.mark.parametrize("encoder", ["tcn", "gru-attention"])
def test_int8_keeps_its_promises_on_an_unseen_gull(gull_bundle, gulls, encoder):
    bundle = ethoedge.load_bundle(gull_bundle(encoder))
    assert gull_bundle(encoder).stat().st_size < 1e6
    assert all(network.bytes < 150e3 and network.int8_weights >= 0.9 for network in bundle.manifest.networks)
    assert b"site-packages" not in b"".join(bundle.networks.values())
    stored = onnx.load_from_string(bundle.networks["onnx"]).graph.initializer
    assert max(np.prod(tensor.dims) for tensor in stored if tensor.data_type == onnx.TensorProto.FLOAT) < 256
    windows = cut_windows(read_study(gulls[1]), bundle.signal, overlap=1).values
    on_onnx = Classifier(bundle, "onnxruntime")(windows)
    on_tflite = Classifier(bundle, "ai-edge-litert")(windows)
    assert (on_onnx.behaviour == on_tflite.behaviour).mean() > 0.98
    np.testing.assert_array_equal(on_onnx.novelty, on_tflite.novelty)


@pytest.mark.parametrize("runtime", ["onnxruntime", "ai-edge-litert"])
def test_no_window_sways_another(gull_bundle, runtime):
    bundle = ethoedge.load_bundle(gull_bundle("gru-attention"))
    classifier = Classifier(bundle, runtime)
    window = bundle.examples[:1].astype(np.float32)
    other = bundle.examples[-1:].astype(np.float32)
    alone = classifier(window).chances
    classifier(other)
    np.testing.assert_array_equal(classifier(window).chances, alone)
    violent = np.sign(other) * 16
    np.testing.assert_allclose(classifier(np.concatenate([window, violent])).chances[:1], alone, atol=1e-5)


@pytest.mark.parametrize("encoder", ["bilstm-attention", "cnn1d", "transformer"])
def test_the_other_encoders_export_to_both_formats(known_csv, unseen_csv, encoder):
    model = ethoedge.train(known_csv, encoder=encoder, steps=60, folds=0)
    bundle = ethoedge.export_bundle(model, formats=["onnx", "tflite"])
    assert all(network.int8_weights >= 0.9 for network in bundle.manifest.networks)
    before = ethoedge.evaluate(model, unseen_csv).macro_f1
    assert ethoedge.evaluate(bundle, unseen_csv).macro_f1 == pytest.approx(before, abs=0.01)


def test_the_full_int8_tcn_runs_in_tflite_micro(gull_bundle):
    micro = pytest.importorskip(
        "tflite_micro.python.tflite_micro.runtime", reason="tflite-micro has wheels for x86 Linux only"
    )
    bundle = ethoedge.load_bundle(gull_bundle("tcn"))
    assert [network.format for network in bundle.manifest.networks if network.int8_arithmetic] == ["tflite"]
    interpreter = micro.Interpreter.from_bytes(bundle.networks["tflite"], arena_size=32_768)
    inputs = prepare(bundle.signal, bundle.manifest.inputs, bundle.examples)
    logits = []
    for row in range(len(bundle.examples)):
        for number, values in enumerate(inputs):
            scaling = interpreter.get_input_details(number)["quantization_parameters"]
            counts = np.rint(values[row : row + 1] / scaling["scales"][0]) + scaling["zero_points"][0]
            interpreter.set_input(counts.clip(-128, 127).astype(np.int8), number)
        interpreter.invoke()
        logits.append(interpreter.get_output(0)[0].copy())
    assert (np.argmax(logits, 1) == bundle.expected["tflite"].argmax(1)).mean() > 0.97


def test_float32_and_loose_files(model_path, tmp_path):
    report = cli_json("export", model_path, "--out", tmp_path / "b", "--precision", "float32", "--loose", tmp_path)
    (network,) = report["networks"]
    assert (network["int8_weights"], network["agreement"]) == (0, 1)
    assert network["bytes"] == (tmp_path / "network.onnx").stat().st_size
    onnx.checker.check_model(tmp_path / "network.onnx", full_check=True)
    assert json.loads((tmp_path / "inputs.json").read_text())["signal"]["window"] == 50


def spoil_onnx_weights(monkeypatch, *, even_with_a_float_layer):
    """Make quantizing store every int8 tensor backwards."""
    honest = to_onnx._with_int8_weights

    def spoiled(network, last_in_float):
        model = onnx.load_from_string(honest(network, last_in_float))
        if even_with_a_float_layer or not last_in_float:
            for tensor in model.graph.initializer:
                if tensor.data_type == onnx.TensorProto.INT8:
                    tensor.raw_data = tensor.raw_data[::-1]
        return model.SerializeToString()

    monkeypatch.setattr(to_onnx, "_with_int8_weights", spoiled)


def test_a_network_that_disagrees_gives_way_to_the_next_recipe(model_path, monkeypatch):
    spoil_onnx_weights(monkeypatch, even_with_a_float_layer=False)
    bundle = ethoedge.export_bundle(model_path, formats=["onnx", "onnx"])
    assert [network.recipe for network in bundle.manifest.networks] == ["int8 weights, last layer in float"]
    assert np.bincount(bundle.example_labels).tolist() == [8] * len(bundle.names)


def test_nothing_is_written_when_no_recipe_agrees(model_path, tmp_path, monkeypatch):
    spoil_onnx_weights(monkeypatch, even_with_a_float_layer=True)
    with pytest.raises(UserError, match=r"agrees with the model \(int8 weights: it .*--precision float32"):
        ethoedge.export_bundle(model_path, tmp_path / "b")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", [{"formats": []}, {"formats": ["onnx", "coreml"]}, {"precision": "int4"}])
def test_an_unknown_format_or_precision_is_refused(model_path, options):
    with pytest.raises(UserError, match="--format is onnx or tflite"):
        ethoedge.export_bundle(model_path, **options)


def test_a_network_is_checked_on_windows_that_calibration_did_not_use(model_path):
    for_calibration, for_checking = _divide_sample(load_model(model_path).sample, np.random.default_rng(0))
    assert len(for_calibration) == 320
    assert len(for_checking) > 320
    calibrated_on = set(zip(for_calibration.animal, for_calibration.start))
    assert calibrated_on.isdisjoint(zip(for_checking.animal, for_checking.start))


def test_the_converters_are_silenced_only_while_they_work(capfd):
    with quietly():
        print("from Python")
        os.write(1, b"from C++")
        os.write(2, b"from C++")
    os.write(1, b"the report")
    os.write(2, b"a warning")
    assert capfd.readouterr() == ("the report", "a warning")


def test_a_runtime_that_is_wrong_or_missing_is_refused(bundle, tmp_path, monkeypatch):
    replace(bundle, expected={"onnx": bundle.expected["onnx"][::-1]}).save(tmp_path / "b")
    assert "test vectors" in refusal("check", tmp_path / "b")
    assert "test vectors" in refusal(
        "run", tmp_path / "b", "--port", tmp_path / "p", "--broker", "mqtt://127.0.0.1:1", "--state", tmp_path
    )
    absent = runtimes.RuntimePackage(format="onnx", module="not_installed")
    monkeypatch.setitem(runtimes.RUNTIMES, "onnxruntime", absent)
    with pytest.raises(UserError, match="pip install onnxruntime"):
        Classifier(bundle)
