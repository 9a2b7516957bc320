"""What can be checked of `make bench-gpu` without a GPU."""

import gpu
import manual
import pytest


@pytest.mark.cpu
def test_a_machine_without_a_gpu_is_refused():
    with pytest.raises(SystemExit, match="JAX sees no GPU"):
        gpu.require_gpu()


def test_the_tests_that_it_runs_exist():
    assert [path for path in gpu.TESTS if not (manual.ROOT / path).exists()] == []
