import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ethoedge.discovery.memory import MemoryContents, TagMemory
from ethoedge.discovery.records import record_type
from ethoedge.discovery.settings import SETTINGS
from ethoedge.signals.features import ENERGY


@given(st.lists(st.integers(1, 70), min_size=1, max_size=12), st.booleans())
def test_a_tags_memory_holds_each_window_once_and_restores_at_any_point(bundle, chunks, settled):
    records = np.zeros(min(sum(chunks), 590), record_type(bundle.signal))
    records["descriptors"][:, ENERGY] = records["start"] = np.arange(len(records)) / 256
    memory = TagMemory(records.dtype)
    for part in np.split(records, np.cumsum(chunks)):
        while len(part):
            added, part = np.split(part, [memory.room])
            memory.add(added)
        # Format 1 also has memories saved with the windows since the last look not yet moved to the history.
        moved = (
            len(memory.history)
            if settled
            else max(0, memory.seen // SETTINGS.stride * SETTINGS.stride - SETTINGS.focus)
        )
        recent = records[moved : memory.seen].copy()
        recent["serial"] = np.arange(moved, memory.seen)
        before = memory
        nothing = records[:0]
        memory = TagMemory.restored(
            MemoryContents(before.seen, 0, recent, opening=nothing, unusual=nothing, history=before.history[:moved])
        )
        for held in (before, memory):
            everything = np.concatenate([held.history, held.recent["descriptors"]])
            np.testing.assert_array_equal(everything, records["descriptors"][: held.seen])
            assert len(held.recent) == min(held.seen, SETTINGS.focus)


def test_thinning_keeps_a_rare_habit(bundle):
    records = np.zeros(3000, record_type(bundle.signal))
    records["descriptors"] = np.random.default_rng(0).normal(0, 0.01, records["descriptors"].shape)
    rare = [120, 121, 122]
    records["descriptors"][rare, ENERGY] = 3
    memory = TagMemory(records.dtype)
    for stride in np.split(records, len(records) // SETTINGS.stride):
        memory.add(stride)
        memory.tidy(bundle.reference)
    assert len(memory.history) < SETTINGS.history + SETTINGS.history_slack
    assert (memory.history[:, ENERGY] == 3).sum() == len(rare)
