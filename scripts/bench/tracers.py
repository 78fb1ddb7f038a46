"""Starting and stopping the tracers that the benchmarks compare."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LIBC = Path("/lib/x86_64-linux-gnu/libc.so.6")

# The job that lockbpf does with probes: waits and holds, by the stack that took the lock.
BPFTRACE = """
interval:ms:200 /!@up/ { @up = 1; printf("ready\\n"); }
uprobe:LIBC:pthread_mutex_lock /pid == PID/ {
    @lock[tid] = arg0; @asked[tid] = nsecs; @site[tid] = ustack;
}
uretprobe:LIBC:pthread_mutex_lock /@asked[tid]/ {
    @wait[@site[tid]] = sum(nsecs - @asked[tid]); @got[@lock[tid]] = nsecs;
}
uprobe:LIBC:pthread_mutex_unlock /@got[arg0]/ {
    @hold = sum(nsecs - @got[arg0]); delete(@got[arg0]);
}
"""


@dataclass
class Bench:
    """Where the programs are, and a scratch directory."""

    build: Path
    scratch: Path
    rounds: int

    @property
    def lockbpf(self) -> str:
        return str(self.build / "lockbpf")

    def program(self, name: str) -> str:
        return str(self.build / "scripts" / "bench" / name)

    def private_libc(self) -> dict[str, str]:
        """An environment with a libc of its own: bpftrace traps every process that maps a file."""
        directory = tempfile.mkdtemp(dir=self.scratch)
        shutil.copy(LIBC, directory)
        return dict(os.environ, LD_LIBRARY_PATH=directory)


@contextlib.contextmanager
def running(command: list[str], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def await_line(stream: Any, word: str) -> None:
    if not any(word in line for line in stream):
        raise RuntimeError(f'a program ended without saying "{word}"')


@contextlib.contextmanager
def lockbpf(bench: Bench, pid: int, *options: str) -> Iterator[dict[str, Any]]:
    """Traces during the block. What it yields has lockbpf's pid, and afterwards its results."""
    command = [bench.lockbpf, "-v", "-f", "json", "-d", "0", "-p", str(pid), *options]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tracer:
        await_line(tracer.stderr, "tracing")
        result: dict[str, Any] = {"tracer": tracer.pid}
        yield result
        tracer.send_signal(signal.SIGINT)
        report = json.loads(tracer.communicate()[0])
        result.update(report["coverage"], locks=report["locks"])


@contextlib.contextmanager
def bpftrace(bench: Bench, pid: int) -> Iterator[dict[str, Any]]:
    libc = re.search(r"/\S*/libc\.so\.6", Path(f"/proc/{pid}/maps").read_text())
    if not libc or not libc[0].startswith(str(bench.scratch)):
        raise RuntimeError("bpftrace may only probe a private copy of libc")
    script = BPFTRACE.replace("LIBC", libc[0]).replace("PID", str(pid))
    with running(["bpftrace", "-B", "line", "-e", script], stdout=subprocess.PIPE) as tracer:
        await_line(tracer.stdout, "ready")
        yield {}


@contextlib.contextmanager
def floor(bench: Bench, pid: int) -> Iterator[dict[str, Any]]:
    with running([bench.program("floor"), str(pid)], stdin=subprocess.PIPE,
                 stdout=subprocess.PIPE) as tracer:
        await_line(tracer.stdout, "ready")
        yield {}


def trace(bench: Bench, how: str, pid: int) -> contextlib.AbstractContextManager[dict[str, Any]]:
    """HOW is "untraced", "floor", "bpftrace", or lockbpf's budget."""
    if how == "untraced":
        return contextlib.nullcontext({})
    if how in ("floor", "bpftrace"):
        return (floor if how == "floor" else bpftrace)(bench, pid)
    return lockbpf(bench, pid, "--overhead", how)


def memory_mb(pid: int) -> float:
    """A process's resident memory, plus what the kernel holds for its BPF maps and programs."""
    status = Path(f"/proc/{pid}/status").read_text()
    total = sum(int(size) * 1024 for size in re.findall(r"VmRSS:\s*(\d+)", status))
    objects = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            text = path.read_text()
            found = re.search(r"memlock:\s*(\d+).*?((?:map|prog)_id:\s*\d+)", text, re.S)
            if found:
                objects[found[2]] = int(found[1])
    return (total + sum(objects.values())) / 1e6
