"""The gateway's main loop. One thread does all but read the ports and dial the broker."""

import gc
import logging
import select
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ethoedge.core.errors import UserError
from ethoedge.edge.config import BYTES_PER_MB, Config
from ethoedge.edge.events import TIME_DECIMALS, Status
from ethoedge.edge.intake.receiving import Intake
from ethoedge.edge.intake.source import TagSamples
from ethoedge.edge.loading import deployments_of, load_classifier
from ethoedge.edge.mqtt.announcer import Announcer
from ethoedge.edge.mqtt.connection import Connector, LastWill
from ethoedge.edge.mqtt.identity import client_id
from ethoedge.edge.mqtt.publisher import Publisher
from ethoedge.edge.mqtt.status import StatusSchedule
from ethoedge.edge.service import ProcessSignals, notify
from ethoedge.edge.store.recording import Recorder
from ethoedge.edge.store.state import StateStore
from ethoedge.edge.tags.discovering import GatewayDiscovery
from ethoedge.edge.tags.herd import Herd

log = logging.getLogger("ethoedge")

_GATHER_S = 0.015  # Batches are at least this far apart, so a busy gateway works in bulk and a quiet one at once.
_BRIEF_GATHER_S = 0.001  # after a step that completed no window
_IDLE_S = 0.1  # the longest wait between steps, while nothing arrives
_DIALLING_POLL_S = 0.02  # A new connection wakes nobody, so it is looked for this often.
_SEARCH_S = 0.003  # Discovery works for this long at a time, so that it delays no batch.
_KEEP_IN_TOUCH_S = 0.5


class Gateway:
    """Every stage of the gateway, joined up."""

    def __init__(self, config: Config) -> None:
        """Load the files that `config` names and lock its state folder. No port or connection is opened yet."""
        self._config = config
        classifier = load_classifier(config)
        deployments = deployments_of(config)
        bundle = classifier.bundle
        state_folder = Path(config.state)

        self.state = StateStore(state_folder)
        self.announcer = Announcer(config, bundle)
        self.publisher = Publisher(
            connector=Connector(config.broker, client_id(self.state.identity, state_folder)),
            folder=state_folder,
            max_bytes=config.outbox_mb * BYTES_PER_MB,
            will=LastWill(self.announcer.status_topic, self.announcer.offline_status()),
        )
        self.intake = Intake(config, bundle.signal.channels, bundle.signal.rate_hz, state_folder)
        self.discovery = GatewayDiscovery(bundle, config.false_candidates, state=self.state, announcer=self.announcer)
        self.herd = Herd(
            config=config,
            classifier=classifier,
            deployments=deployments,
            intake=self.intake,
            announcer=self.announcer,
            discovery=self.discovery,
        )
        self.recorder = Recorder(config.record, deployments) if config.record else None

        self._first_channels = bundle.signal.channels  # what a text port with no columns goes on sending
        self._reload_problem = ""
        self._status_schedule = StatusSchedule()
        self._started = time.monotonic()
        self._kept_in_touch = 0.0
        self._greeted_connections = 0
        self._logged_problems: list[str] = []  # of the broker

    def run(self, signals: ProcessSignals) -> None:
        """Work until the process's `signals` say to stop."""
        self.intake.start()
        self.publisher.start()
        gc.freeze()  # What is loaded by now stays, so collections need not go through it.
        notify("READY=1")
        log.info("ready: bundle %s on %s", self.announcer.bundle.id, self.herd.classifier.runtime)
        while not signals.stop:
            began = time.monotonic()
            windows_before = self.herd.windows
            self._keep_in_touch(began)
            self.step()
            if signals.take_reload():
                self.reload()
            gather_seconds = _GATHER_S if self.herd.windows > windows_before else _BRIEF_GATHER_S
            self._wait_for_batch(gather_until=began + gather_seconds)
        self.stop()

    def step(self) -> None:
        """Take all that has arrived through to the broker."""
        self.herd.classify(self.herd.cut(self._recorded(self.intake.samples())))
        self.herd.look_after()
        self.publisher.store(self.announcer.drain())
        self.publisher.pump()
        self.discovery.work(_SEARCH_S)
        if self.recorder:
            self.recorder.flush_if_due()

    def _recorded(self, arrived: Iterator[TagSamples]) -> Iterator[TagSamples]:
        """What has `arrived`, by way of the recorder if there is one."""
        for samples in arrived:
            if self.recorder:
                self.recorder.add(samples)
            yield samples

    def reload(self) -> None:
        """Read the bundle and the deployments again. Samples queue up meanwhile; a bad file changes nothing."""
        try:
            classifier = load_classifier(self._config, self._first_channels)
            deployments = deployments_of(self._config)
        except (UserError, OSError) as error:
            self._reload_problem = f"kept the running bundle: {error}"
            log.error("%s", self._reload_problem)
            return
        self._reload_problem = ""
        self.announcer.use(classifier.bundle)
        self.discovery.use(classifier.bundle)
        self.herd.use(classifier, deployments)
        if self.recorder:
            self.recorder.use(deployments)
        log.info("now running bundle %s", classifier.bundle.id)

    def stop(self) -> None:
        """Finish what has arrived, say goodbye, and close the files."""
        notify("STOPPING=1")
        self.intake.stop()
        while self.intake.arrivals.has_backlog:
            self.step()
        self.herd.classify(self.herd.cut(self._recorded(self.intake.finish())))
        self.herd.stop()
        self.publisher.store(self.announcer.drain())
        self.publisher.close(farewell=self.announcer.offline_status(sorted(self.discovery.candidates)))
        self.state.close()
        if self.recorder:
            self.recorder.close()

    def status(self) -> Status:
        """The gateway's health and counters at this moment."""
        problems = [self.publisher.disk_problem, self.state.problem, self._reload_problem, self.discovery.drift]
        problems = [*self.publisher.broker_problems, *problems]  # First, to outlast the cut for a small packet.
        if self.recorder:
            problems.append(self.recorder.problem)
        return Status(
            id=self.announcer.new_id(),
            bundle=self.announcer.bundle.id,
            online=True,
            time=round(time.time(), TIME_DECIMALS),
            uptime_seconds=round(time.monotonic() - self._started, 1),
            tags=sum(1 for tag in self.herd.tags.values() if tag.presence.available),
            windows=self.herd.windows,
            candidates=len(self.discovery.candidates),
            candidate_ids=sorted(self.discovery.candidates),
            outbox={"pending": self.publisher.pending, **self.publisher.counts},
            ports={port.settings.url: port.health() for port in self.intake.ports},
            problems=[problem for problem in problems if problem],
        )

    @property
    def _has_new_connection(self) -> bool:
        return self._greeted_connections != self.publisher.connections

    def _keep_in_touch(self, now: float) -> None:
        """Feed systemd's watchdog, greet a new connection, and send the status if it is due."""
        reconnected = self._has_new_connection
        if now - self._kept_in_touch < _KEEP_IN_TOUCH_S and not reconnected:
            return
        self._kept_in_touch = now
        self._greeted_connections = self.publisher.connections
        notify("WATCHDOG=1")
        if reconnected:
            self.herd.reintroduce()
        self._log_broker_problems()
        status = self.status()
        if reconnected or self._status_schedule.is_due(status, now):
            self._status_schedule.note_sent(status, now)
            self.publisher.send_status(msgspec.json.encode(status))

    def _log_broker_problems(self) -> None:
        """The broker may refuse the status too, which leaves only the log."""
        problems = self.publisher.broker_problems
        for problem in problems:
            if problem not in self._logged_problems:
                log.warning("%s", problem)
        self._logged_problems = problems

    def _wait_for_batch(self, gather_until: float) -> None:
        """Serve the broker and search for candidates until the next step is due.

        Samples that arrive before `gather_until` are left to gather. After it, the first to arrive end the wait.
        """
        idle_until = time.monotonic() + _IDLE_S
        while True:
            now = time.monotonic()
            if now >= idle_until:
                return
            if now < gather_until:
                ready = self._select(gather_until - now, also_read=[])
            else:
                ready = self._select(idle_until - now, also_read=[self.intake.arrivals.wake_up])
            if self.intake.arrivals.wake_up in ready:
                return
            if ready or not self.publisher.connection or not self.publisher.idle or self.publisher.busy:
                self.publisher.pump()
            if self._has_new_connection:
                return
            self.discovery.work(_SEARCH_S)

    def _select(self, seconds: float, also_read: list[int]) -> list[int]:
        """Wait at most this long on the broker's socket and on other descriptors, and give those that are ready."""
        connection = self.publisher.connection
        broker = []
        wants_to_write = False
        if connection:
            opened = connection.client.socket()
            broker = [opened.fileno()] if opened else []
            wants_to_write = connection.client.want_write()
        if self.discovery.busy or self.publisher.busy:
            seconds = 0
        elif not connection:
            seconds = min(seconds, _DIALLING_POLL_S)
        readable, writable, _ = select.select(broker + also_read, broker if wants_to_write else [], [], seconds)
        return readable + writable
