"""The gateway's main loop. One thread does all but read the ports and dial the broker."""

import gc
import logging
import select
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ethoedge.core.errors import UserError
from ethoedge.edge.config import Config
from ethoedge.edge.events import SCHEMA, Status
from ethoedge.edge.intake.receiving import Intake, TagSamples
from ethoedge.edge.loading import deployments_of, load_classifier
from ethoedge.edge.mqtt.announcer import Announcer
from ethoedge.edge.mqtt.connection import Connector
from ethoedge.edge.mqtt.publisher import Publisher
from ethoedge.edge.recorder import Recorder
from ethoedge.edge.service import ProcessSignals, notify
from ethoedge.edge.store.state import StateStore
from ethoedge.edge.tags.discovering import GatewayDiscovery
from ethoedge.edge.tags.herd import Herd

log = logging.getLogger("ethoedge")
_IDLE_S = 0.1
_GATHER_S = 0.015  # Batches are at least this far apart, so a busy gateway works in bulk and a quiet one at once.
_SEARCH_S = 0.003
_STATUS_S = 10.0
_BACKLOG = 200


class Gateway:
    def __init__(self, config: Config) -> None:
        self.config = config
        classifier = load_classifier(config)
        bundle, deployments = classifier.bundle, deployments_of(config)
        self._first_channels = bundle.signal.channels  # what a text port with no columns goes on sending
        self.state = StateStore(Path(config.state))
        self.announcer = Announcer(config, bundle)
        self._status_topic = f"{self.announcer.root}/status"
        connector = Connector(config.broker, f"ethoedge-{self.state.identity}")
        self.publisher = Publisher(
            connector, Path(config.state), config.outbox_mb * 1e6, (self._status_topic, self._offline())
        )
        self.intake = Intake(config, bundle.signal.channels, bundle.signal.rate_hz)
        self.scout = GatewayDiscovery(bundle, config.false_candidates, self.state, self.announcer)
        self.herd = Herd(config, classifier, self.intake, self.announcer, self.scout, deployments)
        self.recorder = Recorder(config.record, deployments) if config.record else None
        self._reload_problem = ""
        self._started = time.monotonic()
        self._status_sent = self._checked = 0.0
        self._status_gist: tuple = ()
        self._connections = 0

    def _offline(self) -> bytes:
        said = {"schema": SCHEMA, "id": self.announcer.new_id(), "bundle": self.announcer.bundle.id, "online": False}
        return msgspec.json.encode(said)

    def _pieces(self) -> Iterator[TagSamples]:
        step = self.intake.clock_step()
        for piece in self.intake.pieces():
            if self.recorder:
                self.recorder.add(piece, step)
            yield piece

    def step(self) -> None:
        """Take all that has arrived through to the broker."""
        self.herd.classify(self.herd.cut(self._pieces()))
        self.herd.look_after()
        self.publisher.store(self.announcer.drain())
        self.publisher.pump()
        self.scout.work(_SEARCH_S)
        if self.recorder:
            self.recorder.flush()

    def status(self) -> Status:
        problems = (
            self.publisher.disk_problem,
            self.state.problem,
            self._reload_problem,
            self.recorder and self.recorder.problem,
        )
        return Status(
            id=self.announcer.new_id(),
            bundle=self.announcer.bundle.id,
            online=True,
            time=round(time.time(), 3),
            uptime_seconds=round(time.monotonic() - self._started, 1),
            tags=sum(tag.available for tag in self.herd.tags.values()),
            windows=self.herd.windows,
            candidates=len(self.scout.discovery.candidates),
            outbox={"pending": self.publisher.pending, **self.publisher.counts},
            ports={port.settings.url: port.health() for port in self.intake.ports},
            problems=[problem for problem in problems if problem],
        )

    def _keep_in_touch(self, now: float) -> None:
        reconnected = self._connections != self.publisher.connections
        if now - self._checked < 0.5 and not reconnected:
            return
        self._checked, self._connections = now, self.publisher.connections
        notify("WATCHDOG=1")
        if reconnected:
            self.herd.reintroduce()
        status = self.status()
        troubles = [bool(status.outbox[name]) for name in ("refused", "oversized", "dropped")]
        troubles.append(status.outbox["pending"] > _BACKLOG)
        gist = (
            status.bundle,
            status.problems,
            troubles,
            [(port.connected, port.problem) for port in status.ports.values()],
        )
        if reconnected or gist != self._status_gist or now - self._status_sent >= _STATUS_S:
            self._status_sent, self._status_gist = now, gist
            self.publisher.announce(self._status_topic, msgspec.json.encode(status))

    def reload(self) -> None:
        """Samples queue up meanwhile, and open windows carry on where the signal is the same."""
        try:
            classifier, deployments = load_classifier(self.config, self._first_channels), deployments_of(self.config)
        except (UserError, OSError) as error:
            self._reload_problem = f"kept the running bundle: {error}"
            log.error("%s", self._reload_problem)
            return
        self.announcer.bundle, self._reload_problem = classifier.bundle, ""
        self.scout.use(classifier.bundle)
        self.herd.use(classifier)
        self.herd.deployments = deployments
        if self.recorder:
            self.recorder.deployments = deployments
        log.info("now running bundle %s", classifier.bundle.id)

    def _wait(self, gather_until: float) -> None:
        """Serve the broker and search for candidates until the next batch is due."""
        idle_until = time.monotonic() + _IDLE_S
        while (now := time.monotonic()) < idle_until:
            gathering, connection = now < gather_until, self.publisher.connection
            link = [opened.fileno()] if connection and (opened := connection.client.socket()) else []
            writes = link if connection and connection.client.want_write() else []
            timeout = (gather_until if gathering else idle_until) - now
            timeout = 0 if self.scout.busy else timeout if connection else min(timeout, 0.02)
            readable, writable, _ = select.select(
                link if gathering else [*link, self.intake.wake_up], writes, [], timeout
            )
            if self.intake.wake_up in readable:
                return
            if readable or writable or not connection or not self.publisher.idle:
                self.publisher.pump()
            if self._connections != self.publisher.connections:
                return
            self.scout.work(_SEARCH_S)

    def run(self, signals: ProcessSignals) -> None:
        self.intake.start()
        self.publisher.start()
        gc.freeze()
        notify("READY=1")
        log.info("ready: bundle %s on %s", self.announcer.bundle.id, self.herd.classifier.runtime)
        while not signals.stop:
            began, windows = time.monotonic(), self.herd.windows
            self._keep_in_touch(began)
            self.step()
            if signals.reload:
                signals.reload = False
                self.reload()
            self._wait(began + (_GATHER_S if self.herd.windows > windows else 0.001))
        self.stop()

    def stop(self) -> None:
        notify("STOPPING=1")
        self.intake.stop()
        while self.intake.backlog:
            self.step()
        self.herd.stop()
        self.publisher.store(self.announcer.drain())
        self.publisher.close(self._offline())
        self.state.close()
        if self.recorder:
            self.recorder.flush(now=True)
            self.recorder.close()
