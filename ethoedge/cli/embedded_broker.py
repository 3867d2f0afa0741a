"""An MQTT broker on loopback for the demo's lifetime."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from amqtt.broker import Broker


@contextmanager
def embedded_broker() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    for name in ("amqtt", "transitions", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}

    async def start() -> Broker:
        broker = Broker({"listeners": {"default": {"type": "tcp", "bind": address}}, "plugins": plugins})
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    broker = asyncio.run_coroutine_threadsafe(start(), loop).result(20)
    try:
        yield f"mqtt://{address}"
    finally:
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(3)
        loop.call_soon_threadsafe(loop.stop)
