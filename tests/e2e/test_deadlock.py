"""Processes that hang, before and after lockbpf comes, and their twins that only wait."""

import json
import subprocess
from pathlib import Path

import pytest

import harness
from harness import functions
from terminal import eventually
from verdicts import evidence, program, verdicts

CYCLE = "error deadlock cycle"
SELF = "error deadlock self"
DEAD_OWNER = "error deadlock dead-owner"

LAUNCHED = {
    "pair": [CYCLE],
    "three": [CYCLE],
    "self": [SELF],
    "dead-owner": [DEAD_OWNER, "warning exit-holding"],
    "reader": [CYCLE],
    "upgrade": [SELF],
    "reader-behind-writer": [CYCLE, "warning order-cycle recursive-read"],
    "spin": [CYCLE],
    "robust": ["warning exit-holding"],
    "semaphore": ["warning release-unheld"],
}

# The threads that end up asleep on a lock, and the verdict.
HUNG_ALREADY = {
    "pair-with-queue": (4, [CYCLE]),
    "writer": (2, [CYCLE]),
    "self": (1, [SELF]),
    "dead-owner": (1, [DEAD_OWNER]),
    "timed": (2, []),
    "long-wait": (1, []),
}


def start_tracer(*arguments):
    return subprocess.Popen([harness.LOCKBPF, "-f", "json", *map(str, arguments)], text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def finish(tracers):
    """Each tracer's report, diagnostics and status. They run side by side, as they mostly wait."""
    try:
        outputs = {name: tracer.communicate(timeout=90) for name, tracer in tracers.items()}
    finally:
        for tracer in tracers.values():
            tracer.terminate()
    return {name: (json.loads(out), err, tracers[name].returncode)
            for name, (out, err) in outputs.items()}


@pytest.fixture(scope="module")
def launched():
    return finish({name: start_tracer("--", program("deadlock.c"), name) for name in LAUNCHED})


def sleeps_on(task):
    """Lock waits use private futex operations; barriers do too, but joins do not."""
    try:
        call = (task / "syscall").read_text().split()
    except OSError:  # it has ended
        return None
    return call[0] == "202" and ("lock" if int(call[2], 16) & 0x80 else "join")


def await_hang(pid, count):
    """Once the main thread joins, the barrier at the start has let everybody go."""
    tasks = Path(f"/proc/{pid}/task")
    eventually(lambda: sleeps_on(tasks / str(pid)) == "join" and
               [sleeps_on(task) for task in tasks.iterdir()].count("lock") == count)


@pytest.fixture(scope="module")
def attached():
    processes = {name: subprocess.Popen([program("deadlock.c"), name]) for name in HUNG_ALREADY}
    try:
        for name, process in processes.items():
            await_hang(process.pid, HUNG_ALREADY[name][0])
        results = finish({name: start_tracer("-p", process.pid, "-d", "1500ms")
                          for name, process in processes.items()})
        assert all(process.poll() is None for process in processes.values())
        return results
    finally:
        for process in processes.values():
            process.kill()
            process.wait()


@pytest.mark.parametrize("scenario", LAUNCHED)
def test_a_launched_command_is_ended_only_by_a_deadlock(scenario, launched):
    result, diagnostics, status = launched[scenario]
    hangs = LAUNCHED[scenario][0].startswith("error")
    assert verdicts(result) == LAUNCHED[scenario]
    assert status == (3 if hangs else 0)
    assert ("deadlock" in diagnostics.lower()) == hangs


@pytest.mark.parametrize("scenario", HUNG_ALREADY)
def test_a_process_that_hung_before_the_attach(scenario, attached):
    result, _, status = attached[scenario]
    expected = HUNG_ALREADY[scenario][1]
    assert verdicts(result) == expected
    assert status == (3 if expected else 0)


def test_a_traced_deadlock_shows_where_each_lock_was_taken(launched):
    assert sorted(evidence(launched["pair"][0]["findings"][0])) == [
        ("a", "a_then_b", "b", "a_then_b"), ("b", "b_then_a", "a", "b_then_a")]
    assert evidence(launched["dead-owner"][0]["findings"][0]) == [
        (None, None, "a", "take_a"), ("a", "keep_a", None, None)]


def test_an_old_deadlock_shows_its_stacks_and_who_is_behind_it(attached):
    result, diagnostics, _ = attached["pair-with-queue"]
    finding, = result["findings"]
    assert sorted(evidence(finding)) == [("a", None, "b", "a_then_b"), ("b", None, "a", "b_then_a")]
    assert [(step["wants"], functions(step["wanted_at"])[0]) for step in finding["stuck"]] == [
        ("a", "c_then_a"), ("c", "behind_c")]
    assert diagnostics.lower().count("deadlock") == 1


def test_a_long_wait_that_is_no_deadlock_is_listed_as_open(attached):
    wait, = attached["long-wait"][0]["open_waits"]
    assert (wait["lock"], functions(wait["waiter"])[0]) == ("a", "wait_for_a")
