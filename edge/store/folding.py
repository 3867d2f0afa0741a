"""How a full outbox makes room without giving anything up: it folds windows into bouts."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from ethoedge.edge.events import WINDOW_DECIMALS, Behaviour, MessageKind, Window
from ethoedge.edge.store.outbox_rows import OutboxRow
from ethoedge.inference.bouts import Bouts, merge_bouts
from ethoedge.signals.runs import follows_gap

_TOUCHING = 0.1  # Windows touch if they miss each other by less than this share of one.


class FoldedEvent(NamedTuple):
    """An event of bouts."""

    row: OutboxRow  # in the place of the last that it replaces
    replaces: list[int]  # seqs


class _FoldingKey(NamedTuple):
    """What the events that are folded into one must share."""

    topic: str
    bundle: str
    animal: str | None


def fold_events(rows: Iterable[OutboxRow]) -> list[FoldedEvent]:
    """One event for each tag in these `rows` of windows, oldest first. A row that holds no windows is left out."""
    groups: dict[_FoldingKey, dict[int, Behaviour]] = {}  # each with its events by seq
    for row in rows:
        try:
            event = msgspec.json.decode(row.payload, type=Behaviour)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue
        groups.setdefault(_FoldingKey(row.topic, event.bundle, event.animal), {})[row.seq] = event
    streams = [[window for event in events.values() for window in event.windows] for events in groups.values()]
    folded = []
    for (key, events), bouts in zip(groups.items(), fold(streams)):
        last_seq = max(events)
        last = events[last_seq]
        payload = msgspec.json.encode(msgspec.structs.replace(last, id=f"{last.id}-bouts", windows=bouts))
        folded.append(FoldedEvent(OutboxRow(last_seq, MessageKind.BOUTS, key.topic, payload), replaces=list(events)))
    return folded


def fold(streams: Sequence[Sequence[Window]]) -> list[list[Window]]:
    """Join the windows that touch and agree, in each stream apart.

    Args:
        streams: Each is one tag's windows, in time order. A whole herd's are merged in one pass, which is quicker.
    """
    folded: list[list[Window]] = [[] for _ in streams]
    windows = [window for stream in streams for window in stream]
    if not windows:
        return folded
    spans = Bouts(
        start=np.array([window.start for window in windows]),
        end=np.array([window.end for window in windows]),
        behaviour=np.array([window.behaviour for window in windows]),
        confidence=np.array([window.confidence for window in windows]),
        novelty=np.array([window.novelty for window in windows]),
        windows=np.array([window.count for window in windows]),
    )
    stream_of_row = np.repeat(np.arange(len(streams)), [len(stream) for stream in streams])
    after_gap = follows_gap(spans.start, spans.end, _TOUCHING * (spans.end - spans.start) / spans.windows)
    after_gap[1:] |= stream_of_row[1:] != stream_of_row[:-1]
    bouts, first_rows = merge_bouts(spans, after_gap)
    for stream, bout in zip(stream_of_row[first_rows].tolist(), _as_windows(bouts)):
        folded[stream].append(bout)
    return folded


def _as_windows(bouts: Bouts) -> list[Window]:
    rows = zip(
        bouts.start.tolist(),
        bouts.end.tolist(),
        bouts.behaviour.tolist(),
        bouts.confidence.round(WINDOW_DECIMALS).tolist(),
        bouts.novelty.tolist(),
        bouts.windows.tolist(),
    )
    return [
        Window(start=start, end=end, behaviour=behaviour, confidence=confidence, novelty=novelty, count=count)
        for start, end, behaviour, confidence, novelty, count in rows
    ]
