"""What people write today: `python scripts.py usual|careful NETWORK PORT BROKER_PORT`.

It stands for a user's own script, so it takes nothing from ethoedge.
"""

import json
import sys
from collections.abc import Iterator

import numpy as np
import onnxruntime
import serial
from paho.mqtt import client as paho

CLIP_G = 2


def session_for(network: str, threads: int = 1) -> onnxruntime.InferenceSession:
    """The ONNX file `network`, ready to run on this many `threads`."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(network, options)


def scaled(windows: np.ndarray) -> np.ndarray:
    """`windows` of (windows, samples, three or six axes) as the paper's TCN takes them: (windows, axes, samples)."""
    acceleration = windows[..., :3].clip(-CLIP_G, CLIP_G)
    rotation = np.radians(windows[..., 3:])
    return np.concatenate([acceleration, rotation], axis=2).transpose(0, 2, 1)


def usual_lines(port: serial.Serial) -> Iterator[bytes]:
    """The lines from `port`, by pyserial's readline, which reads a byte at a time."""
    while True:
        yield port.readline()


def careful_lines(port: serial.Serial) -> Iterator[bytes]:
    """The lines from `port`, reading all that is waiting at once."""
    unfinished = b""
    while True:
        *lines, unfinished = (unfinished + port.read(port.in_waiting or 1)).split(b"\n")
        yield from lines


def main(manner: str, network: str, device: str, broker_port: str) -> None:
    """Classify a tag's CSV lines and publish each label, for ever.

    Args:
        manner: How to read: "usual" or "careful".
        network: An ONNX file of the paper's TCN.
        device: The serial port.
        broker_port: That of a broker on this machine.
    """
    session = session_for(network)
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    port = serial.Serial(device)
    client.connect("127.0.0.1", int(broker_port))
    client.loop_start()
    _, _, window = session.get_inputs()[0].shape
    samples = []
    for line in usual_lines(port) if manner == "usual" else careful_lines(port):
        samples.append([float(cell) for cell in line.split(b",")])
        if len(samples) == window:
            (logits,) = session.run(["logits"], {"signal": scaled(np.array([samples], np.float32))})
            client.publish("script/behaviour", json.dumps({"behaviour": int(logits.argmax())}))
            samples = []


if __name__ == "__main__":
    main(*sys.argv[1:])
