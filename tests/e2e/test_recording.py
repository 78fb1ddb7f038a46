"""Recordings as files: old, cut, damaged, and left by a lockbpf that could not finish."""

import gzip
import random
import re
import subprocess
from pathlib import Path

import pytest

from growing import so_far
from harness import LOCKBPF, ROOT, build, functions, lock_named, lockbpf, report
from terminal import eventually

FIXTURE = ROOT / "tests" / "fixtures" / "version-1.lockbpf"
HEADER_SIZE = 16


def test_the_first_release_s_recording_still_opens():
    """Never record the fixture again: it stands for the files that users keep."""
    result = report(FIXTURE, status=3)
    assert result["coverage"]["complete"] and result["coverage"]["lost_events"] == 0
    assert {name: lock_named(result, name)["acquisitions"] for name in (
        "counter_lock", "first_lock", "second_lock", "slow_lock")} == {
        "counter_lock": 2000, "first_lock": 2, "second_lock": 2, "slow_lock": 2}

    [cycle] = result["findings"]
    assert (cycle["kind"], cycle["severity"]) == ("order-cycle", "error")
    assert sorted(cycle["locks"]) == ["first_lock", "second_lock"]

    wait = max(result["contention"], key=lambda row: row["wait_ns"])
    assert wait["lock"] == "slow_lock" and 49e6 < wait["wait_ns"] < 60e6
    assert functions(wait["waiter"])[0] == "helper"
    assert functions(wait["holder"])[:2] == ["hold_long", "main"]
    assert wait["holder"][0]["file"].endswith("recorded.c") and wait["holder"][0]["line"] == 39


def test_a_pipe_gives_the_same_report():
    piped = lockbpf("report", "-f", "events", "-", input=FIXTURE.read_bytes(), text=False, status=3)
    assert piped.stdout == lockbpf("report", "-f", "events", FIXTURE, text=False, status=3).stdout


@pytest.mark.parametrize("contents, words", [
    (b"", "is empty"), (b"locks: []\n", "not a lockbpf recording"),
    (gzip.compress(b"x"), "unpack it first"), (b"\x89LOCKBPF\1", "cut short")])
def test_another_file_gets_one_clear_line(tmp_path, contents, words):
    path = tmp_path / "file"
    path.write_bytes(contents)
    done = lockbpf("report", path, status=1)
    assert words in done.stderr and str(path) in done.stderr and done.stderr.count("\n") == 1
    assert not done.stdout


def acquisitions(result):
    return sum(lock["acquisitions"] for lock in result["locks"] if lock["name"] == "counter_lock")


class Session:
    """A server that locks on request, and a lockbpf that is recording it."""

    def __init__(self, spawn, path, prefix=()):
        self.server = spawn(build("recorded.c"), "serve")
        self.tracer = spawn(*prefix, LOCKBPF, "-p", self.server.pid, "-d", "0", "--overhead", "100",
                            "-o", path, ready=False, stderr=subprocess.PIPE)
        self.path = Path(f"/proc/{self.tracer.pid}/root{path}")
        self.rounds = 0
        eventually(lambda: self.recorded("probes-on"))

    def recorded(self, word):
        return so_far(self.path).count(word)

    def lock_1000_times(self):
        print(file=self.server.stdin, flush=True)
        assert self.server.stdout.readline() == "done\n"
        self.rounds += 1

    def record_round(self):
        """The file must come to hold the round by itself, while lockbpf runs on."""
        self.lock_1000_times()
        eventually(lambda: self.recorded("counter_lock") >= 2000 * self.rounds)


def test_kill_9_leaves_what_was_traced(spawn, tmp_path):
    session = Session(spawn, tmp_path / "out")
    session.record_round()
    session.tracer.kill()
    session.tracer.wait()
    result = report(tmp_path / "out", status=0)
    assert acquisitions(result) == 1000 and not result["coverage"]["complete"]
    assert "cut short" in lockbpf("report", tmp_path / "out").stdout


def test_cut_or_changed_it_gives_its_whole_chunks_and_no_false_finding(spawn, tmp_path):
    path = tmp_path / "out"
    session = Session(spawn, path)
    for _ in range(3):
        session.record_round()
    session.tracer.terminate()
    session.tracer.communicate(timeout=60)
    whole = path.read_bytes()
    assert report(path)["coverage"]["complete"] and acquisitions(report(path)) == 3000

    rand = random.Random(1)
    starts = [match.start() for match in re.finditer(b"\x89CHK", whole)] + [len(whole)]
    for start, end in zip(starts, starts[1:]):
        at = rand.randrange(start, end)
        path.write_bytes(whole[:at])
        if start == HEADER_SIZE:
            assert "no whole chunk" in lockbpf("report", path, status=1).stderr
        else:
            assert not report(path, status=0)["coverage"]["complete"]

        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1:])
        result = report(path, status=0)
        assert not result["coverage"]["complete"] and result["findings"] == []
        if end < len(whole):
            assert result["coverage"]["lost_events"] == int.from_bytes(
                whole[start + 16:start + 20], "little")


def test_a_full_disk_is_an_error_that_leaves_whole_chunks(spawn, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    session = Session(spawn, disk / "out", prefix=[
        "unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=1m none "$0" && exec "$@"', disk])
    session.record_round()
    with open(session.path, "rb") as recording:
        with pytest.raises(OSError):
            session.path.with_name("filler").write_bytes(bytes(2 << 20))
        for _ in range(3):
            session.lock_1000_times()
        _, errors = session.tracer.communicate(timeout=60)
        (tmp_path / "out").write_bytes(recording.read())
    assert session.tracer.returncode == 1
    assert f"cannot write {disk}/out: No space left on device" in errors

    result = report(tmp_path / "out", status=0)
    assert acquisitions(result) >= 1000 and not result["coverage"]["complete"]
    assert "damaged" not in lockbpf("report", tmp_path / "out").stdout
    session.lock_1000_times()
