"""Nothing is lost while lockbpf is held up."""

import contextlib
import ctypes
import json
import os
import subprocess

from harness import LOCKBPF, build, lock_named

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207


@contextlib.contextmanager
def main_thread_stopped(process):
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(PTRACE_SEIZE, process.pid, None, None) == 0
    assert ptrace(PTRACE_INTERRUPT, process.pid, None, None) == 0
    os.waitpid(process.pid, 0)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH, process.pid, None, None)


def test_more_calls_than_a_ring_holds(spawn):
    pairs = 220_000  # 18 MB of records, for a ring of 8
    target = spawn(build("burst.c"), pairs)
    tracer = spawn(LOCKBPF, "-v", "-f", "json", "-d", 0, "--overhead", 100, "--ring-size", "8M",
                   "-p", target.pid, ready=False, stderr=subprocess.PIPE)
    assert "tracing" in tracer.stderr.readline()
    with main_thread_stopped(tracer):
        print(file=target.stdin, flush=True)
        assert target.stdout.readline() == "done\n"
    target.stdin.close()
    result = json.load(tracer.stdout)
    assert result["coverage"]["lost_events"] == 0
    assert lock_named(result, "the_lock")["acquisitions"] == pairs
