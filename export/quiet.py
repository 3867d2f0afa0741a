"""Silencing the converters, which chatter from Python and from C++ while `--json` must stay clean."""

import io
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

_STDOUT = 1
_STDERR = 2
_ONLY_FATAL = "3"  # as TensorFlow's C++ logging, which the TFLite converter uses, numbers its levels


@contextmanager
def quietly() -> Iterator[None]:
    """Discard all that the process prints, and its warnings."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", _ONLY_FATAL)
    with (
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
        _discarding(_STDOUT),
        _discarding(_STDERR),
        warnings.catch_warnings(action="ignore"),
    ):
        logging.disable(logging.WARNING)
        try:
            yield
        finally:
            logging.disable(logging.NOTSET)


@contextmanager
def _discarding(descriptor: int) -> Iterator[None]:
    """C++ writes straight to the file descriptor, past `sys.stdout` and `sys.stderr`."""
    original = os.dup(descriptor)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), descriptor)
        yield
    finally:
        os.dup2(original, descriptor)
        os.close(original)
