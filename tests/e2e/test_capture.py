"""Known counts and stacks, through real probes."""

import json
import re
import signal
import subprocess

import pytest

from growing import so_far, trace_until
from harness import LOCKBPF, build, functions, lock_named, lockbpf, trace

BOTH_ATTACHMENTS = pytest.mark.parametrize("how", [[], ["--perf-uprobes"]], ids=["multi", "perf"])


def acquisitions(result, name):
    return sum(lock["acquisitions"] for lock in result["locks"] if lock["name"] == name)


def assert_whole(result):
    assert result["coverage"]["complete"]
    assert result["coverage"]["lost_events"] == 0
    assert [each for each in result["findings"] if each["severity"] != "note"] == []


def test_four_threads_flat_out_are_counted_exactly():
    result = trace("--", build("capture.c"), "flat-out", 50000, status=0)
    assert_whole(result)
    assert acquisitions(result, "outer") == acquisitions(result, "inner") == 200000


def test_a_wait_whose_waker_came_early_is_not_called_interrupted(tmp_path):
    lockbpf("-o", tmp_path / "trace", "--", build("capture.c"), "flat-out", 20000)
    out = lockbpf("report", "-f", "events", "--lock", "outer", tmp_path / "trace").stdout
    assert " wait-end " in out and "+interrupted" not in out


def test_the_holders_sleeps_count_for_all_of_an_interrupted_wait():
    holder = lock_named(trace("--", build("interrupted.c"), status=0), "the_lock")["holders"][0]
    assert holder["sleep_call"] == "clock_nanosleep"
    assert holder["sleep_call_ns"] > 0.6 * holder["wait_ns"]


def test_no_call_is_missed_across_fork_and_exec():
    result = trace("--", build("capture.c"), "family", status=0)
    assert_whole(result)
    assert acquisitions(result, "inner") == 53000
    assert len(result["coverage"]["processes"]) == 53


def test_every_launched_child_is_probed_from_its_start():
    out = lockbpf("-f", "events", "--", build("capture.c"), "family").stdout
    assert re.findall(r" probes-on(.*)", out) == [" +from-start"] * 79


@BOTH_ATTACHMENTS
def test_every_function_is_seen_and_failures_are_not_acquisitions(how):
    result = trace(*how, "--", build("capture.c"), "every", status=0)
    assert_whole(result)
    wanted = {"plain": ("mutex", 4), "robust": ("mutex", 2), "inherit": ("mutex", 2),
              "adaptive": ("mutex", 1), "recursive": ("mutex", 2), "checked": ("mutex", 3),
              "rwlock": ("rwlock", 8), "spin": ("spin", 2), "c11": ("mutex", 2)}
    assert {lock["name"]: (lock["kind"], lock["acquisitions"]) for lock in result["locks"]
            if lock["name"] in wanted} == wanted


def test_a_spin_lock_that_loops_back_to_its_entry_counts_once():
    result = trace("--", build("capture.c"), "spinning", 20000, status=0)
    assert_whole(result)
    assert acquisitions(result, "spin") == 40000


def test_a_small_ring_loses_events_but_invents_nothing():
    result = trace("--ring-size", "4K", "--", build("capture.c"), "flat-out", 50000, status=0)
    seen = acquisitions(result, "outer") + acquisitions(result, "inner")
    assert result["findings"] == []
    assert 0 < seen < 400000
    assert result["coverage"]["lock_calls"] + result["coverage"]["lost_events"] >= 400000
    assert lock_named(result, "outer")["hold_ns"] <= result["coverage"]["duration_ns"]


def acquire_stacks(*command):
    """The functions of each stack that took `inner`, and what the event list says of its end."""
    out = lockbpf("-f", "events", "--lock", "inner", "--", *command).stdout
    events = re.findall(r"^\S+ \S+ acquire .*\n((?:\t.*\n)*)", out, re.M)
    return [[line.split()[0] for line in event.splitlines()] for event in events]


def test_stacks_pass_alloca_realigned_huge_and_signal_frames():
    stacks = acquire_stacks(build("capture.c"), "odd-frames", 3)
    assert len(stacks) == 20 and all(stack == stacks[0] for stack in stacks)
    assert stacks[0][:9] == ["take", *["recurse"] * 4, "with_alloca", "realigned",
                             "with_untouched_pages", "on_signal"]
    assert "odd_frames" in stacks[0] and stacks[0][-1] == "_start"


@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_every_call_has_the_stack_of_its_own_path(flag):
    done = lockbpf("-f", "events", "--", build("paths.c", flag), 1)
    first, size = (int(word, 0) for word in done.stderr.split())
    digits = {"small": "0", "large": "1", "varying": "2"}
    whole = 0
    for address, frames in re.findall(r" acquire mutex (\S+) .*=locks.*\n((?:\t.*\n)*)",
                                      done.stdout):
        names = [line.split()[0] for line in frames.splitlines()]
        if "wander" in names:  # until the rules are cached, a few may end early
            path = "".join(digits.get(name, "") for name in names)
            assert int(path, 3) == (int(address, 0) - first) // size, frames
            whole += 1
    assert whole > 6000


def test_a_stack_deeper_than_the_limit_is_marked():
    stacks = acquire_stacks(build("capture.c"), "odd-frames", 200)
    assert len(stacks) == 20
    assert all(stack == ["take", *["recurse"] * 127, "[truncated]"] for stack in stacks)


def test_a_storm_of_waits_is_sampled_and_still_adds_up():
    done = lockbpf("-f", "json", "--overhead", 0, "--", build("capture.c"), "storm", 2000)
    result = json.loads(done.stdout)
    clock_ns = int(re.search(r"waited (\d+)", done.stderr)[1])
    assert result["coverage"]["sampled_waits"] > 0
    assert lock_named(result, "outer")["wait_ns"] == pytest.approx(clock_ns, rel=0.2)
    assert functions(result["contention"][0]["waiter"])[0] == "storm_thread"


def test_what_a_command_prints_stays_out_of_a_machine_readable_report():
    done = lockbpf("-f", "json", "--", "echo", "hello")
    assert json.loads(done.stdout)["schema"] == 1 and done.stderr == "hello\n"
    assert lockbpf("--", "echo", "hello").stdout.startswith("hello\n")


def test_a_quiet_target_is_probed_throughout(spawn, tmp_path):
    target = spawn(build("capture.c"), "serve", 5000)
    result = trace("-p", target.pid, "-d", 1, "-o", tmp_path / "trace", status=0)
    assert_whole(result)
    assert lock_named(result, "outer")["probed_wait_ns"] == 0

    # Setting the probes takes what time it takes. The second of -d starts after that.
    coverage = result["coverage"]
    assert coverage["probed_fraction"] * coverage["duration_ns"] > 0.99e9
    assert re.findall(r" probes-\w+", so_far(tmp_path / "trace")) == [" probes-on"]


def has_nested(result):
    return result["edges"] and acquisitions(result, "inner")


@BOTH_ATTACHMENTS
def test_a_busy_target_is_probed_in_windows(spawn, how, tmp_path):
    target = spawn(build("capture.c"), "serve", 0)
    result = trace_until(spawn, tmp_path / "out", has_nested, *how, "-p", target.pid, at_least_s=2)
    assert_whole(result)
    assert 0 < result["coverage"]["probed_fraction"] < 0.1
    assert acquisitions(result, "inner") > 0
    assert [(edge["from"], edge["to"]) for edge in result["edges"]] == [("outer", "inner")]


@BOTH_ATTACHMENTS
def test_nothing_is_lost_where_probes_are_slow_to_set(spawn, how, tmp_path):
    for _ in range(300):  # the kernel visits each process that maps libc, for each probe
        spawn("cat", ready=False)
    target = spawn(build("capture.c"), "serve", 0)
    result = trace_until(spawn, tmp_path / "out", has_nested, *how, "-p", target.pid, at_least_s=1)
    assert_whole(result)
    assert acquisitions(result, "inner") > 0


def test_a_storm_of_waits_loses_nothing_while_lockbpf_stands_still(spawn):
    target = spawn("sh", "-c", f"echo ready; read line; exec {build('capture.c')} storm 1500")
    tracer = spawn(LOCKBPF, "-v", "-f", "json", "-d", 0, "--overhead", 0, "-p", target.pid,
                   ready=False, stderr=subprocess.PIPE)
    assert "tracing" in tracer.stderr.readline()
    tracer.send_signal(signal.SIGSTOP)
    target.communicate("go\n")
    tracer.send_signal(signal.SIGCONT)
    result = json.loads(tracer.communicate()[0])
    assert_whole(result)
    assert result["coverage"]["sampled_waits"] > 0


def test_a_function_that_was_rare_at_first_is_probed_in_later_windows(spawn):
    target = spawn(build("budget.c"), "late-function")
    result = trace("-p", target.pid, "-d", 0, "--overhead", 25, status=0)
    assert_whole(result)
    assert acquisitions(result, "tried") > 0


def test_a_program_with_nothing_to_probe_is_not_called_probed():
    stripped = build("capture.c", "-static", "-s")
    out = lockbpf("-f", "events", "--", "sh", "-c", f"exec {stripped} once 1").stdout
    assert re.findall(r" (process-start|probes-on)", out) == \
        ["process-start", "probes-on", "process-start"]


def test_thread_names_lose_their_numbers_past_the_limit():
    names = set(re.findall(r"job-[\d#]+", lockbpf("-f", "events", "--", build("renames.c")).stdout))
    assert names == {f"job-{number}" for number in range(65535)} | {"job-#####"}


def test_overhead_0_sees_no_lock_call(spawn):
    target = spawn(build("capture.c"), "serve", 0)
    result = trace("-p", target.pid, "-d", "300ms", "--overhead", 0, status=0)
    assert result["coverage"]["probed_fraction"] == result["coverage"]["lock_calls"] == 0
