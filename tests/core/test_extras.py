import pytest

from ethoedge.core.extras import missing_extra


@pytest.mark.parametrize(
    ("module", "job", "extra"),
    [("polars", "classify", "files"), ("polars", "train", "train"), ("dask.distributed", "train", "cluster")],
)
def test_the_extra_that_is_named_brings_all_that_the_job_needs(module, job, extra):
    assert missing_extra(ModuleNotFoundError(name=module), job).endswith(f"pip install 'ethoedge[{extra}]'")


def test_a_module_of_no_extra_gets_no_advice():
    assert missing_extra(ModuleNotFoundError(name="numpy"), "train") is None
