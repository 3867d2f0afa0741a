"""What `check` finds. `--json` prints these types as they are."""

from dataclasses import dataclass


@dataclass
class Check:
    """One thing that was tried."""

    name: str
    ok: bool
    detail: str  # what was found, and after a failure the likely mend


@dataclass
class CheckReport:
    """All that was tried. The figures are None if the bundle could not be run."""

    ok: bool
    checks: list[Check]
    tags: int | None = None  # continuous ones, that this box can carry
    latency_ms: float | None = None  # to classify one window


def check_with_mend(name: str, ok: bool, found: str, mend: str) -> Check:
    """A check whose detail ends with a mend if it failed.

    Args:
        name: What was tried.
        ok: Whether it passed.
        found: What was found, either way.
        mend: What to do about a failure.
    """
    return Check(name=name, ok=ok, detail=found if ok else f"{found}; {mend}")
