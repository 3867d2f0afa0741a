"""What people write today: `python scripts.py usual|careful NETWORK PORT BROKER_PORT`."""

import json
import sys

import numpy as np
import onnxruntime
import serial
from paho.mqtt import client as paho


def session_for(network: str, threads: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(network, options)


def scaled(windows: np.ndarray) -> np.ndarray:
    """(windows, samples, channels) as the paper's TCN takes them."""
    return np.concatenate([windows[..., :3].clip(-2, 2), np.radians(windows[..., 3:])], 2).transpose(0, 2, 1)


def main(manner: str, network: str, device: str, broker_port: str) -> None:
    session, client, port = session_for(network), paho.Client(paho.CallbackAPIVersion.VERSION2), serial.Serial(device)
    client.connect("127.0.0.1", int(broker_port))
    client.loop_start()
    rows, held, window = [], b"", session.get_inputs()[0].shape[2]
    while True:
        if manner == "usual":
            lines = [port.readline()]
        else:
            *lines, held = (held + port.read(port.in_waiting or 1)).split(b"\n")
        for line in lines:
            rows.append([float(cell) for cell in line.split(b",")])
            if len(rows) == window:
                logits = session.run(["logits"], {"signal": scaled(np.array([rows], np.float32))})[0]
                client.publish("script/behaviour", json.dumps({"behaviour": int(logits.argmax())}))
                rows = []


if __name__ == "__main__":
    main(*sys.argv[1:])
