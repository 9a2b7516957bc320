"""The memory and CPU time that Linux's control groups, of version 1 or 2, leave this process.

Docker, Kubernetes, Slurm and systemd all set their limits there, the last two in nested groups.
psutil reads none of them, and joblib only the outermost group's quota of CPU time.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MOUNT = Path("/sys/fs/cgroup")
MEMBERSHIPS = Path("/proc/self/cgroup")


def usable_memory() -> float:
    """The least of the machine's memory and the groups' limits, in bytes. Infinite if unknown."""
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    if hasattr(os, "sysconf"):
        limits.append([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")])
    return min((size for (size,) in limits), default=math.inf)


def core_quota() -> int | None:
    """How many cores the groups' quota of CPU time keeps busy, if there is a quota."""
    limits = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min((math.ceil(quota / period) for quota, period in limits), default=None)


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in `files`, for each group that holds this process and sets them.

    Version 2 has one hierarchy, whose controller is "". No limit is written `max` or -1.
    """
    own = _own_group(controller)
    for group in (own, *own.parents):
        with suppress(OSError, ValueError):
            words = " ".join((MOUNT / controller / group / name).read_text() for name in files)
            if min(numbers := list(map(int, words.split()))) > 0:
                yield numbers


def _own_group(controller: str) -> Path:
    """Its path below the mount. A container may see only that path's end, mounted as the root."""
    with suppress(OSError, ValueError):
        for line in MEMBERSHIPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                return Path(path.lstrip("/"))
    return Path()
