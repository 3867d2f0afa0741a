"""A serial server that loses power and comes back, and a link that reads it. Run it in a network namespace of its own.

Nothing is closed while the network is up, so the link is never told. It prints what the link reported.
"""

import contextlib
import queue
import socket
import struct
import subprocess
import sys
import threading
from types import SimpleNamespace

import serial
import serial.rfc2217

from ethoedge.firmware_bridge import link

PATIENCE_SECONDS = 15


def set_network(state):
    subprocess.run(["ip", "link", "set", "lo", state], check=True)


def negotiate(connection):
    manager = serial.rfc2217.PortManager(serial.serial_for_url("loop://"), SimpleNamespace(write=connection.sendall))
    connection.settimeout(0.1)
    with contextlib.suppress(OSError):
        while True:
            with contextlib.suppress(TimeoutError):
                list(manager.filter(connection.recv(1024)))


def wait_for(chunks, wanted, each_time=lambda: None):
    for _ in range(5 * PATIENCE_SECONDS):  # A quiet link reports five times a second.
        each_time()
        chunk = chunks.get(timeout=PATIENCE_SECONDS)
        if wanted(chunk):
            return chunk
    sys.exit("the link never sent such a chunk")


def serve(server, scheme, chunks):
    """Accept the link, and send it bytes until some arrive."""
    connection, _ = server.accept()
    if scheme == "rfc2217":
        threading.Thread(target=negotiate, args=[connection], daemon=True).start()
    wait_for(chunks, lambda chunk: not chunk.error)
    wait_for(chunks, lambda chunk: chunk.data, each_time=lambda: connection.sendall(b"1,2,3\n"))
    print("data")
    return connection


def main(scheme):
    assert "UP" not in subprocess.check_output(["ip", "link"], text=True), "this is not a new namespace"
    link._QUIET_SECONDS_BEFORE_PROBES = link._SECONDS_BETWEEN_PROBES = link._PROBES = 1
    set_network("up")
    server = socket.create_server(("127.0.0.1", 0))
    server.settimeout(PATIENCE_SECONDS)
    chunks = queue.Queue()
    link.Link(0, f"{scheme}://127.0.0.1:{server.getsockname()[1]}", 115200, chunks.put).start()
    connection = serve(server, scheme, chunks)

    set_network("down")
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # Forget it at once.
    connection.close()
    print(wait_for(chunks, lambda chunk: chunk.error).error)
    set_network("up")
    serve(server, scheme, chunks)


if __name__ == "__main__":
    main(sys.argv[1])
