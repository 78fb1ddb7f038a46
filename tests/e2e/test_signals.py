"""A timer's signals cut waits into many sleeps, and must change no answer."""

import pytest

from harness import build, lock_named, trace
from verdicts import verdicts


def test_every_acquisition_is_counted():
    result = trace("--", build("ticking.c"), "nest", status=0)
    assert [lock_named(result, name)["acquisitions"] for name in ("outer", "inner")] == [80000] * 2


@pytest.mark.parametrize("overhead", [100, 0])
def test_a_deadlock_is_found(overhead):
    result = trace("--overhead", overhead, "--", build("ticking.c"), "deadlock", status=3)
    assert verdicts(result) == ["error deadlock cycle"]


def test_a_long_wait_is_no_deadlock():
    assert verdicts(trace("--", build("ticking.c"), "slow", status=0)) == []
