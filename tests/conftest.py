import os
import signal
from pathlib import Path

import jax
import pytest
from hypothesis import settings

jax.config.update("jax_numpy_rank_promotion", "raise")

# A background job ignores Ctrl-C, and so would the processes that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Quick tests mostly wait for the compiler. Slow ones keep it as users have it."""
    if config.option.markexpr == "not slow" and jax.__version_info__ < (0, 11):
        hasty = "--xla_cpu_use_fusion_emitters=false --xla_backend_optimization_level=0"
        os.environ.setdefault("XLA_FLAGS", hasty)  # a later XLA aborts on the first of these


def pytest_runtest_setup(item):
    if item.get_closest_marker("cpu") and jax.default_backend() != "cpu":
        pytest.skip("this holds only on a CPU")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture
def float64():
    """For comparing two ways to one result, where float32 would leave no room for rounding."""
    with jax.enable_x64():
        yield


@pytest.fixture
def compilations():
    """The names of the functions that XLA compiles during the test."""
    names = []

    def listen(event, seconds, fun_name="", **_):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name.removeprefix("jit(").removesuffix(")"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)
