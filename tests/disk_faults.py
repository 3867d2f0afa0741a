"""What a gateway's disk can do to it."""

import os
import resource
from contextlib import contextmanager

PAGE = 4096
NOBODY = 65534


@contextmanager
def full_disk():
    """No file can be written by this process."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def read_only(folder):
    """This process may read the folder and its files, and no more."""
    for file in folder.iterdir():
        file.chmod(0o444)
    folder.chmod(0o555)
    is_root = os.geteuid() == 0  # whom no mode stops
    if is_root:
        os.seteuid(NOBODY)
    try:
        yield
    finally:
        if is_root:
            os.seteuid(0)
        folder.chmod(0o755)


def overwrite(path, offset, content):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)


def zero_page(path, number):
    """Pages count from 1, as in SQLite."""
    overwrite(path, (number - 1) * PAGE, bytes(PAGE))


def halve(path):
    os.truncate(path, path.stat().st_size // 2)


def damage_at_random(path, rng):
    """Zero or scramble a few pages or sectors, or cut the file short. The roots are hit more often."""
    size = path.stat().st_size
    if rng.random() < 0.1:
        os.truncate(path, rng.randrange(1, size))
        return
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        length = rng.choice([PAGE, PAGE, 512])
        offset = rng.randrange(0, rng.choice([size, size, min(size, 10 * PAGE)]), length)
        overwrite(path, offset, rng.choice([bytes(length), rng.randbytes(length)]))
