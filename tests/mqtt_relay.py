"""A relay in front of a broker, through which a test can delay, change or cut off each MQTT packet."""

import socket
import threading
from contextlib import contextmanager, suppress

PUBLISH = 3  # as the high bits of a packet's first byte
SUBSCRIBE = 8


def packets(link):
    with suppress(OSError), link.makefile("rb") as stream:
        while header := stream.read(2):
            while header[-1] & 0x80:
                header += stream.read(1)
            yield header + stream.read(sum((byte & 0x7F) << 7 * at for at, byte in enumerate(header[1:])))


@contextmanager
def relay(broker, to_client=socket.socket.sendall, to_broker=socket.socket.sendall):
    """The url of a relay on loopback, whose two functions each pass a packet on."""

    def carry(source, sink, pass_on):
        with suppress(OSError):
            for packet in packets(source):
                pass_on(sink, packet)
            sink.shutdown(socket.SHUT_RDWR)
        source.close()

    def serve():
        with suppress(OSError):
            while True:
                client, _ = server.accept()
                upstream = socket.create_connection(("127.0.0.1", broker.port))
                for direction in ((client, upstream, to_broker), (upstream, client, to_client)):
                    threading.Thread(target=carry, args=direction, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"mqtt://127.0.0.1:{server.getsockname()[1]}"
