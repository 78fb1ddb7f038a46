"""The target behaves as it does untraced, and nothing is left behind."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import LOCKBPF, build, lock_named, lockbpf, need, trace
from terminal import eventually

# CYCLES=1000 makes the attach and detach test a stress test.
CYCLES = int(os.environ.get("CYCLES", 10))


def libc_code(pid):
    found = re.search(r"(\w+)-(\w+) r-xp .*/libc\.so", Path(f"/proc/{pid}/maps").read_text())
    start, end = int(found[1], 16), int(found[2], 16)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), end - start, start)


def finish(target):
    """The server checks its own counts."""
    target.communicate("\n", timeout=30)
    assert target.returncode == 0


def bpf_objects(pid):
    found = set()
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            found.update(re.findall(r"(prog|map|link)_id:\s*(\d+)", path.read_text()))
        except OSError:
            pass
    return found


def still_loaded(objects):
    return [(kind, number) for kind, number in objects if not subprocess.run(
        ["bpftool", kind, "show", "id", number], capture_output=True, check=False).returncode]


def test_cancellation_and_exceptions_run_their_destructors():
    result = trace("--", build("unwinding.cc"), status=0)
    assert result["findings"] == []
    assert lock_named(result, "guarded")["acquisitions"] == 61


def test_a_seccomp_sandbox_is_not_provoked():
    result = trace("--", build("capture.c"), "sandboxed", 100, status=0)
    assert lock_named(result, "inner")["acquisitions"] == 100
    assert lock_named(result, "rwlock")["acquisitions"] == 1


@pytest.mark.parametrize("how", [[], ["--perf-uprobes"]], ids=["multi", "perf"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_code_is_restored_and_nothing_stays_loaded(spawn, ending, how):
    need("bpftool")
    target = spawn(build("capture.c"), "serve", 100)
    before = libc_code(target.pid)
    tracer = spawn(LOCKBPF, *how, "-p", target.pid, "-d", 0, "--overhead", 100, ready=False)
    eventually(lambda: libc_code(target.pid) != before)
    objects = bpf_objects(tracer.pid)
    assert {kind for kind, _ in objects} == {"prog", "map", "link"}

    tracer.send_signal(ending)
    tracer.communicate(timeout=60)
    assert libc_code(target.pid) == before
    eventually(lambda: not still_loaded(objects))
    finish(target)


def test_another_process_with_the_same_libc_is_left_alone(spawn):
    target, other = (spawn(build("capture.c"), "serve", 100) for _ in range(2))
    before = libc_code(other.pid)
    spawn(LOCKBPF, "-p", target.pid, "-d", 0, "--overhead", 100, ready=False)
    eventually(lambda: libc_code(target.pid) != before)
    assert libc_code(other.pid) == before


def test_children_do_not_pay_for_a_quiet_parents_breakpoints(spawn):
    target = spawn(build("budget.c"), "busy-children")
    trace("-p", target.pid, "-d", 0, status=0)
    assert int(target.stdout.readline()) < 30


def test_processes_that_turn_busy_together_lose_their_probes_together(spawn):
    targets = [spawn(build("budget.c"), "surge") for _ in range(16)]
    pids = ",".join(str(target.pid) for target in targets)
    tracer = spawn(LOCKBPF, "-f", "events", "-d", 0, "-p", pids, ready=False)
    assert [target.stdout.readline() for target in targets] == ["probed\n"] * 16
    for target in targets:
        print(file=target.stdin, flush=True)
    changes = re.findall(r" (probes-off|disturbed-end)", tracer.communicate(timeout=60)[0])
    assert "probes-off probes-off probes-off" in " ".join(changes)


def test_a_launched_command_outlives_a_killed_tracer(spawn):
    tracer = spawn(LOCKBPF, "--", "sh", "-c", f"{build('capture.c')} serve 100; echo status $?")
    tracer.kill()
    tracer.wait()
    assert tracer.communicate("\n", timeout=30)[0] == "status 0\n"


def test_job_control_reaches_a_launched_command(spawn):
    tracer = spawn(LOCKBPF, "--", "sh", "-c", "echo ready; echo $$; kill -STOP $$; exit 7")
    pid = int(tracer.stdout.readline())
    eventually(lambda: Path(f"/proc/{pid}/stat").read_text().split()[2] in "tT")
    time.sleep(0.2)
    assert tracer.poll() is None
    os.kill(pid, signal.SIGCONT)
    tracer.communicate(timeout=30)
    assert tracer.returncode == 7


def test_the_terminal_cannot_suspend_a_tracer_that_keeps_a_budget(spawn):
    target = spawn(build("budget.c"), "surge")
    tracer = spawn(LOCKBPF, "-p", target.pid, "-d", 0, ready=False, process_group=0)
    assert target.stdout.readline() == "probed\n"
    for number in (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
        tracer.send_signal(number)
    finish(target)
    assert tracer.wait(timeout=30) == 0


def test_no_ptrace_leaves_the_command_to_a_debugger():
    done = lockbpf("--no-ptrace", "--", "grep", "TracerPid", "/proc/self/status")
    assert done.stdout.startswith("TracerPid:\t0\n")


def test_two_tracers_and_many_attaches_leave_the_server_correct(spawn):
    target = spawn(build("capture.c"), "serve", 20)
    before = libc_code(target.pid)
    steady = spawn(LOCKBPF, "-f", "json", "-p", target.pid, "-d", 0, "--overhead", 100, ready=False)
    eventually(lambda: libc_code(target.pid) != before)
    results = [trace("-p", target.pid, "-d", "50ms", status=0) for _ in range(CYCLES)]
    steady.send_signal(signal.SIGINT)
    results.append(json.loads(steady.communicate(timeout=60)[0]))

    assert [finding for result in results for finding in result["findings"]] == []
    assert lock_named(results[-1], "inner")["acquisitions"] > 0
    assert libc_code(target.pid) == before
    finish(target)
