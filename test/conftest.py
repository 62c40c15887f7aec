"""Fixtures for every test: real devices, and the recorded data where a checkout has it."""

import os
from pathlib import Path

import pytest

from accel_ros.runtime import Runtime
from accel_ros.runtime.devices import matching

DATA = Path(os.environ.get("ACCEL_ROS_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def need():
    """`need(present, what)`: a missing real part fails in CI, and skips elsewhere."""

    def check(present, what):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")
        return present

    return check


@pytest.fixture(scope="session")
def data():
    """The data is not in the repository, so even CI may lack it. A folder that was named must exist."""
    if not DATA.is_dir():
        if "ACCEL_ROS_TEST_DATA" in os.environ:
            pytest.fail(f"ACCEL_ROS_TEST_DATA names {DATA}, which is not a folder")
        pytest.skip("no recorded data: set ACCEL_ROS_TEST_DATA to its folder")
    return DATA


@pytest.fixture(scope="session")
def samples(request, tmp_path_factory):
    """For tests that any realistic picture or scan will serve: `data`, else a generated folder like it."""
    if DATA.is_dir() or "ACCEL_ROS_TEST_DATA" in os.environ:
        return request.getfixturevalue("data")
    import generated_samples

    return generated_samples.write_all(tmp_path_factory.mktemp("samples"))


@pytest.fixture(scope="session")
def cpu():
    return Runtime("cpu")


@pytest.fixture(scope="session", params=["cpu", *filter(matching, ["gpu", "cuda"])])
def runtime(request):
    """Each kind of device that is present."""
    return Runtime(request.param)


def pytest_terminal_summary(terminalreporter):
    if not DATA.is_dir():
        terminalreporter.write_line(
            "No recorded data (ACCEL_ROS_TEST_DATA): tests ran on generated samples, or were skipped."
        )
    if not matching("gpu"):
        terminalreporter.write_line("No GPU is present: the tests that take any device ran on the CPU alone.")
