"""A season in the field, in minutes: the real intake and store on a virtual clock, scored against the known truth.

The tags sample at 25 Hz, in frames of 1 s or 2 s, and their clocks are up to 5% off. Most count from boot, some send
UTC, and a few believe that it is the year 2000. They are in range for 90 s in every 3 hours, and for 10 minutes once in
10 days. Two in five stream then, and the others send 4 s in every 30. Three receivers lose 10%, 3% and 2% of the
frames, and lag by 0, 0.3 and 7 s. Frames are also unheard, spoilt, repeated, or up to a minute late. Tags reboot,
receivers and the broker go away, the system clock steps, the disk fills, and the daemon restarts, at times on a damaged
database.

The gateway takes a step each second, or each 5 minutes while all is quiet. The network runs, and discovery does not.

A window's true time is by the system clock as it stood when the window was published; a tag's correct UTC counts too.
A window whose frames were all late, while no prompt delivery had fixed its tag's clock, may be late by that delay as
well. Those are counted as "late beyond knowing". The exit status is 1 if anything fails.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from common import show
from season_gateway import SeasonGateway
from season_score import SeasonScore
from season_world import DAY_S, SPELL_EVERY_S, Incident, SeasonWorld

SMALL_BUNDLE = Path(__file__).parents[1] / "tests/stored/1/taught.eeb"  # 2 s windows of three axes at 25 Hz


def run_season(folder: Path, days: float, tags: int, seed: int, protocol: str) -> SeasonScore:
    """Simulate a season, and judge it.

    Args:
        folder: An empty one, for the gateway's state.
        days: Its length. One day has every kind of trouble.
        tags: The size of the herd.
        seed: Draws all that happens.
        protocol: "framed", or "csv" for timed lines.
    """
    world = SeasonWorld(tags, protocol, seed)
    gateway = SeasonGateway(SMALL_BUNDLE, folder, protocol, seed)
    spells = max(1, round(days * DAY_S / SPELL_EVERY_S))
    with gateway.virtual_machine():
        gateway.undergo(Incident(0.0, "start"))
        for number in range(spells):
            for happening in world.spell(number):
                gateway.undergo(happening)
        gateway.undergo(Incident(spells * SPELL_EVERY_S, "stop"))
    return SeasonScore(world, gateway.record)


def main() -> None:
    """Print the figures of one season, and where it failed."""
    arguments = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    arguments.add_argument("--days", type=float, default=30)
    arguments.add_argument("--tags", type=int, default=50)
    arguments.add_argument("--seed", type=int, default=1)
    arguments.add_argument("--protocol", choices=("framed", "csv"), default="framed")
    arguments.add_argument("--examples", type=int, default=6, help="of each kind of failure")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        score = run_season(Path(scratch), options.days, options.tags, options.seed, options.protocol)
    show([{"frames": sum(len(tag.frames) for tag in score.world.tags), **score.world.injected}])
    show([{"days": options.days, "tags": options.tags, **score.row(), "processor, s": time.process_time()}])
    if not score.passed:
        sys.exit(score.explanation(options.examples))


if __name__ == "__main__":
    main()
