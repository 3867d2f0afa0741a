import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import XYZ, wobble

from ethoedge.firmware_bridge import replay
from ethoedge.firmware_bridge.framed import FramedDecoder
from ethoedge.firmware_bridge.lines import LineDecoder
from ethoedge.recordings.study import read_study


@pytest.mark.parametrize("protocol", ["framed", "csv"])
@given(lengths=st.lists(st.integers(5, 60), min_size=1, max_size=5), at_once=st.integers(1, 4))
def test_replay_keeps_every_sample_and_every_gap(tmp_path_factory, protocol, lengths, at_once):
    values = wobble(sum(lengths))
    values[-1, 0] = 30  # beyond a chip's usual range
    times = (np.arange(len(values)) + 100 * np.repeat(np.arange(len(lengths)), lengths)) / 25
    path = tmp_path_factory.mktemp("replay") / "cow.parquet"
    pl.DataFrame(values, XYZ, orient="row").with_columns(time=times).write_parquet(path)
    sent = bytearray()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replay, "_FRAMES_AT_ONCE", at_once)
        played = sum(replay.play(replay.transmissions(read_study(path).series, protocol, XYZ), sent.extend, 0))
    batches = (FramedDecoder() if protocol == "framed" else LineDecoder(XYZ)).feed(bytes(sent))
    stretch = np.repeat(np.cumsum([batch.fresh for batch in batches]) - 1, [len(batch.values) for batch in batches])
    assert (played, np.bincount(stretch).tolist()) == (len(values), lengths)
    np.testing.assert_allclose(np.concatenate([batch.values[:, :3] for batch in batches]), values, atol=5e-4)
