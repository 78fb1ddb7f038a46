"""Lock-order cycles and misuse, with no config: each verdict, and its twin that must stay quiet."""

import json

import pytest

from growing import trace_until
from harness import LOCKBPF, lockbpf, trace
from terminal import eventually
from verdicts import evidence, program, verdicts

ERROR = "error order-cycle"
GUARDED = "note order-cycle guarded"
CLASS = "note order-cycle class"
SINGLE_THREAD = "warning order-cycle single-thread"
WAIT_HOLDING = "note wait-holding"
EXIT_HOLDING = "warning exit-holding"

SCENARIOS = {
    "inversion": [ERROR],
    "same-order": [],
    "not-nested": [],
    "three": [ERROR],
    "three-in-order": [],
    "shortcut": [ERROR],
    "single-thread": [SINGLE_THREAD],
    "two-threads-both-ways": [ERROR],
    "no-overlap": ["warning order-cycle no-overlap"],
    "guarded": [GUARDED],
    "half-guarded": [ERROR],
    "once-unguarded": [ERROR],
    "shared-guard": [ERROR],
    "guard-read-and-written": [GUARDED],
    "try-closes": [],
    "try-holds": [ERROR],
    "try-fails": [EXIT_HOLDING],
    "timed-closes": [],
    "timed-holds": [ERROR],
    "timed-fails": [EXIT_HOLDING],
    "relock-refused": [],
    "recursion": [],
    "recursion-still-held": [ERROR],
    "hand-over-hand": [],
    "hand-over-hand-loop": [ERROR],
    "hand-over-hand-two": [SINGLE_THREAD],
    "retake-outer": [ERROR, WAIT_HOLDING],
    "retake-inner": [WAIT_HOLDING],
    "wait-alone": [],
    "readers": [],
    "reader-waits-for-writer": [ERROR],
    "writer-waits-for-reader": [ERROR],
    "readers-behind-writers": [ERROR],
    "read-twice": [],
    "read-twice-behind-writers": ["warning order-cycle recursive-read"],
    "spin": [ERROR],
    "destroyed-between": [],
    "initialised-between": [],
    "destroyed-after": [ERROR],
    "heap-watched": [ERROR],
    "heap-unwatched": ["warning order-cycle lifetime"],
    "heap-classes": [CLASS],
    "classes": [CLASS],
    "classes-in-order": [],
    "many-instances": [ERROR],
    "many-in-order": [],
    "ring": [ERROR],
    "open-ring": [],
    "deep": [ERROR],
    "deep-in-order": [],
    "unlock-unheld": ["warning release-unheld"],
    "unlock-refused": ["warning release-unheld"],
    "destroy-held": ["warning destroy-held"],
    "destroy-free": [],
    "exit-holding": [EXIT_HOLDING],
    "process-exit-holding": [],
}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_verdict(scenario):
    expected = SCENARIOS[scenario]
    result = trace("--", program("order.c"), scenario, status=3 if ERROR in expected else 0)
    assert result["coverage"]["lock_calls"] > 0
    assert verdicts(result) == expected


def test_a_cycle_has_both_stacks_and_the_modes_of_every_step():
    finding, = trace("--", program("order.c"), "writer-waits-for-reader")["findings"]
    assert finding["locks"] == ["a", "rw"]
    assert evidence(finding) == [("a", "a_then_write", "rw", "a_then_write"),
                                 ("rw", "read_then_a", "a", "read_then_a")]
    assert [(step["held_shared"], step["wanted_shared"]) for step in finding["steps"]] == [
        (False, False), (True, False)]
    assert len({step["tid"] for step in finding["steps"]}) == 2


def test_a_ring_has_a_step_for_each_thread():
    finding, = trace("--", program("order.c"), "ring")["findings"]
    assert len({step["tid"] for step in finding["steps"]}) == len(finding["steps"]) == 30


def test_a_warning_fails_only_when_asked_to():
    lockbpf("--fail-on", "warning", "--", program("order.c"), "single-thread", status=3)
    lockbpf("--fail-on", "warning", "--", program("order.c"), "guarded", status=0)


@pytest.mark.parametrize("scenario", ["inversion", "guarded", "once-unguarded", "same-order"])
def test_threads_that_are_older_than_the_trace(scenario, spawn, tmp_path):
    process = spawn(program("order.c"), scenario, "paused")
    tracer = spawn(LOCKBPF, "-p", process.pid, "-f", "json", "-o", tmp_path / "recording",
                   "-d", 0, "--overhead", 100, ready=False)
    eventually((tmp_path / "recording").exists)
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "done\n"
    tracer.terminate()
    assert verdicts(json.loads(tracer.communicate(timeout=60)[0])) == SCENARIOS[scenario]


def trace_busy(spawn, directory, scenario, seen, **options):
    process = spawn(program("busy_order.c"), scenario, "paused")
    print(file=process.stdin, flush=True)
    result = trace_until(spawn, directory / "recording", seen, "-p", process.pid, **options)
    assert result["coverage"]["probed_fraction"] < 0.9
    return result


def test_windows_find_an_inversion_of_a_busy_server(spawn, tmp_path):
    result = trace_busy(spawn, tmp_path, "inversion", lambda seen: ERROR in verdicts(seen),
                        at_least_s=1, status=3)
    assert verdicts(result) == [ERROR]


@pytest.mark.parametrize("scenario", ["short-guard", "long-guard"])
def test_windows_do_not_overlook_a_guard(scenario, spawn, tmp_path):
    result = trace_busy(spawn, tmp_path, scenario, lambda seen: seen["edges"], at_least_s=2)
    assert verdicts(result) in ([], [GUARDED], ["warning order-cycle unseen-guard"])
    assert {edge["from"] for edge in result["edges"]} <= {"guard", "a", "b"}
    assert result["coverage"]["lock_calls"] > 0
