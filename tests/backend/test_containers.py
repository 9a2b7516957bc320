"""Control groups as each kind of container lays them out, copied into a folder."""

import os

import pytest

import ergodica as eg
from ergodica.backend import containers
from ergodica.backend.threads import usable_cores
from ergodica.cli import process

LIMIT, NO_LIMIT_IN_V1 = 2**28, 9223372036854771712
LIMITED = {
    "docker, v2": ("0::/", {"memory.max": LIMIT, "cpu.max": "250000 100000"}),
    "docker, v1": (
        "5:memory:/docker/1f\n4:cpuset:/other\n3:cpu,cpuacct:/docker/1f\n1:name=systemd:/docker/1f",
        {
            "memory/memory.limit_in_bytes": LIMIT,
            "cpu/cpu.cfs_quota_us": 250000,
            "cpu/cpu.cfs_period_us": 100000,
        },
    ),
    "slurm, v2": (
        "0::/slurm/job:7/step",
        {
            "slurm/memory.max": 2 * LIMIT,
            "slurm/job:7/memory.max": LIMIT,
            "slurm/job:7/step/memory.max": "max",
            "slurm/job:8/memory.max": 1,
            "slurm/cpu.max": "150000 50000",
            "slurm/job:7/step/cpu.max": "800000 100000",
        },
    ),
    "systemd, v1 beside v2": (
        "4:memory:/a/b\n2:cpu,cpuacct:/c\n0::/",
        {
            "memory/memory.limit_in_bytes": NO_LIMIT_IN_V1,
            "memory/a/b/memory.limit_in_bytes": LIMIT,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
            "cpu/c/cpu.cfs_quota_us": 300000,
            "cpu/c/cpu.cfs_period_us": 100000,
        },
    ),
}
UNLIMITED = {
    "v2": ("0::/", {"memory.max": "max", "cpu.max": "max 100000"}),
    "v1": ("4:memory:/", {"memory/memory.limit_in_bytes": NO_LIMIT_IN_V1}),
    "empty files": ("", {"memory.max": "", "cpu.max": ""}),
    "not Linux": (None, {}),
}


@pytest.fixture
def enter(tmp_path, monkeypatch):
    """Puts the process in a container, on a host of 64 cores."""

    def enter(memberships, files):
        for name, content in (files | {"self": memberships}).items():
            if content is not None:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(containers, "MOUNT", tmp_path)
    monkeypatch.setattr(containers, "MEMBERSHIPS", tmp_path / "self")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "environ", {})
    return enter


@pytest.mark.parametrize("kind", LIMITED)
def test_the_tightest_limit_of_any_enclosing_group_holds(enter, kind):
    enter(*LIMITED[kind])
    assert (containers.usable_memory(), usable_cores()) == (LIMIT, 3)
    process.set_up()
    assert os.environ["PJRT_NPROC"] == "3"


@pytest.mark.parametrize("kind", UNLIMITED)
def test_with_no_limit_the_machines_own_holds(enter, kind):
    enter(*UNLIMITED[kind])
    assert containers.usable_memory() == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    process.set_up()
    assert usable_cores() == 16 and "PJRT_NPROC" not in os.environ


def test_draws_that_the_host_could_hold_but_the_container_could_not_are_refused(enter):
    enter(*LIMITED["docker, v1"])
    normal = eg.Density(lambda x: -0.5 * x @ x, eg.real(1000))
    with pytest.raises(eg.SettingError, match=f"room here for draws={LIMIT // 3 // 16_000}\\."):
        eg.sample(normal, draws=20_000)
