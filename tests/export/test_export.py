import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from kit import cli_json, refusal

import ethoedge
from ethoedge import UserError
from ethoedge.analysis.cutting import cut_windows
from ethoedge.export import to_onnx
from ethoedge.export.verify import Examination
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
    on_onnx, on_tflite = (Classifier(bundle, name)(windows) for name in ("onnxruntime", "ai-edge-litert"))
    assert (on_onnx.behaviour == on_tflite.behaviour).mean() > 0.98
    np.testing.assert_array_equal(on_onnx.novelty, on_tflite.novelty)


@pytest.mark.parametrize("runtime", ["onnxruntime", "ai-edge-litert"])
def test_no_window_sways_another(gull_bundle, runtime):
    classifier = Classifier(bundle := ethoedge.load_bundle(gull_bundle("gru-attention")), runtime)
    a, b = bundle.examples[[0, -1], None].astype(np.float32)
    alone, _, again = (classifier(window).chances for window in (a, b, a))
    np.testing.assert_array_equal(alone, again)
    np.testing.assert_allclose(classifier(np.concatenate([a, np.sign(b) * 16])).chances[:1], alone, atol=1e-5)


@pytest.mark.parametrize("encoder", ["bilstm-attention", "cnn1d", "transformer"])
def test_the_other_encoders_export_to_both_formats(known_csv, unseen_csv, encoder):
    model = ethoedge.train(known_csv, encoder=encoder, steps=60, folds=0)
    bundle = ethoedge.export_bundle(model, formats=["onnx", "tflite"])
    assert all(network.int8_weights >= 0.9 for network in bundle.manifest.networks)
    assert ethoedge.evaluate(bundle, unseen_csv).macro_f1 == pytest.approx(
        ethoedge.evaluate(model, unseen_csv).macro_f1, abs=0.01
    )


def test_the_full_int8_tcn_runs_in_tflite_micro(gull_bundle):
    micro = pytest.importorskip(
        "tflite_micro.python.tflite_micro.runtime", reason="tflite-micro has wheels for x86 Linux only"
    )
    bundle = ethoedge.load_bundle(gull_bundle("tcn"))
    assert bundle.manifest.networks[1].int8_arithmetic
    interpreter, logits = micro.Interpreter.from_bytes(bundle.networks["tflite"], arena_size=32_768), []
    inputs = prepare(bundle.signal, bundle.manifest.inputs, bundle.examples)
    for at in range(len(bundle.examples)):
        for number, values in enumerate(inputs):
            scaling = interpreter.get_input_details(number)["quantization_parameters"]
            counts = np.rint(values[at : at + 1] / scaling["scales"][0]) + scaling["zero_points"][0]
            interpreter.set_input(counts.clip(-128, 127).astype(np.int8), number)
        interpreter.invoke()
        logits.append(interpreter.get_output(0)[0].copy())
    assert (np.argmax(logits, 1) == bundle.expected["tflite"].argmax(1)).mean() > 0.97


def test_float32_and_loose_files(model_path, tmp_path):
    report = cli_json("export", model_path, "--out", tmp_path / "b", "--precision", "float32", "--loose", tmp_path)
    assert (report["networks"][0]["int8_weights"], report["networks"][0]["agreement"]) == (0, 1)
    onnx.checker.check_model(tmp_path / "network.onnx", full_check=True)
    assert json.loads((tmp_path / "inputs.json").read_text())["signal"]["window"] == 50


def test_export_mends_or_refuses_a_network_that_disagrees(model_path, tmp_path, monkeypatch):
    honest = to_onnx._with_int8_weights

    def spoiled(network, in_float):
        model = onnx.load_from_string(honest(network, in_float))
        for tensor in model.graph.initializer:
            if tensor.data_type == onnx.TensorProto.INT8 and in_float in spoil:
                tensor.raw_data = tensor.raw_data[::-1]
        return model.SerializeToString()

    monkeypatch.setattr(to_onnx, "_with_int8_weights", spoiled)
    spoil = {0}
    assert "last layer in float" in ethoedge.export_bundle(model_path).manifest.networks[0].recipe
    spoil = {0, 1}
    with pytest.raises(UserError, match="agrees with the model"):
        ethoedge.export_bundle(model_path, tmp_path / "b")
    assert not list(tmp_path.iterdir())


def test_the_examination_catches_state_and_batch_leaks(model_path):
    model, calls = load_model(model_path), []
    examination = Examination(model, model.sample.values[:300], model.sample.targets[:300])

    def leaking(amount):
        def run(inputs):
            calls.append(1)
            logits, embeddings = model.network.infer(inputs)
            return [logits + amount(inputs), embeddings]

        return run

    assert examination.judge(leaking(lambda inputs: 0)).problem is None
    assert "earlier calls" in examination.judge(leaking(lambda inputs: 0.01 * len(calls))).problem
    assert "batch" in examination.judge(leaking(lambda inputs: 0.01 * inputs[0].max())).problem


def test_a_runtime_that_is_wrong_or_missing_is_refused(bundle, tmp_path, monkeypatch):
    replace(bundle, expected={"onnx": bundle.expected["onnx"][::-1]}).save(tmp_path / "b")
    assert "test vectors" in refusal("check", tmp_path / "b")
    assert "test vectors" in refusal(
        "run", tmp_path / "b", "--port", tmp_path / "p", "--broker", "mqtt://127.0.0.1:1", "--state", tmp_path
    )
    monkeypatch.setitem(runtimes.RUNTIMES, "onnxruntime", ("onnx", "not_installed"))
    with pytest.raises(UserError, match="pip install onnxruntime"):
        Classifier(bundle)
