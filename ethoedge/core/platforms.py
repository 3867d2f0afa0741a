"""What only Linux and macOS have. Commands that work on files need none of it."""

import os
import signal

from ethoedge.core.errors import UserError


def _has_terminals() -> bool:
    try:
        import termios  # noqa: F401
    except ImportError:
        return False
    return True


def require_pty(job: str) -> None:
    """Refuse a `job` that makes a pseudo-terminal, where the system has none."""
    if not (_has_terminals() and hasattr(os, "openpty")):
        raise UserError(f"{job} needs a pty, which this system lacks; use Linux, macOS or WSL")


def require_unix(job: str) -> None:
    """Refuse a `job` that waits on serial ports and signals as only Unix can."""
    if not (_has_terminals() and hasattr(signal, "SIGHUP")):
        raise UserError(f"{job} needs the ptys, ports and signals of Linux or macOS, which this system lacks")
