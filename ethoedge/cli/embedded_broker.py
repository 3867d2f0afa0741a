"""An MQTT broker on loopback for the demo's lifetime."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from amqtt.broker import Broker

_START_SECONDS = 20
_STOP_SECONDS = 3
_CHATTY_LOGGERS = ("amqtt", "transitions", "asyncio")


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Run a broker on a thread of its own, and yield its URL."""
    address = _free_address()
    for name in _CHATTY_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    broker = asyncio.run_coroutine_threadsafe(_start(address), loop).result(_START_SECONDS)
    try:
        yield f"mqtt://{address}"
    finally:
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(_STOP_SECONDS)
        loop.call_soon_threadsafe(loop.stop)


def _free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    return f"{host}:{port}"


async def _start(address: str) -> Broker:
    broker = Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": address}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    await broker.start()
    return broker
