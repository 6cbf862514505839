import pytest

from drivescape import assess_drivers
from simulated_fleets import SMALL_PTARL_SETTINGS, simulate_small_fleet


@pytest.fixture(scope="session")
def small_fleet(helsinki):
    return simulate_small_fleet(helsinki)


@pytest.fixture(scope="session")
def assessment(small_fleet):
    """The assessment of `small_fleet`, with its scores and PTARL."""
    return assess_drivers(
        small_fleet.traces, scores=small_fleet.scores, settings=SMALL_PTARL_SETTINGS
    )
