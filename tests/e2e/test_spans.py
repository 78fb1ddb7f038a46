"""The config's `spans`: every call has one end, at the right time, however it is left."""

import json
import signal

import pytest

from growing import so_far, trace_until
from harness import LOCKBPF, build, lockbpf, report
from terminal import eventually

INSIDE_US, AFTER_US = 5000, 50000


@pytest.fixture
def config(tmp_path):
    def write(*spans):
        path = tmp_path / "spans.yaml"
        path.write_text(json.dumps({"spans": spans}))
        return path

    return write


def record(config, scenario, *flags):
    recording = config.with_suffix(".lockbpf")
    done = lockbpf("-c", config, "-o", recording, "--", build("spans.cc", *flags), scenario)
    return recording, done.stderr


def table(result):
    return {span["function"]: (span["calls"], span["unwound"], span["in_flight"])
            for span in result["spans"]}


def timeline(recording):
    """(function, start, end) in microseconds, after checking that each thread's calls nest."""
    events = json.loads(lockbpf("report", "-f", "trace", recording).stdout)["traceEvents"]
    slices = sorted((event["tid"], event["ts"], -event["dur"], event["name"]) for event in events
                    if event.get("cat") == "span")
    calls, open_ends = [], {}
    for tid, start, negated, name in slices:
        ends = open_ends[tid] = [end for end in open_ends.get(tid, []) if end > start + 0.002]
        assert not ends or start - negated <= ends[-1] + 0.002
        ends.append(start - negated)
        calls.append((name, start, start - negated))
    return calls


def test_calls_and_lock_wait_match_the_programs_own_account(config):
    recording, stderr = record(config("handle_request"), "requests")
    account = next(line for line in stderr.splitlines() if line[:1].isdigit())
    calls, asleep_ns, locking_ns, inside_ns, outside_ns = map(int, account.split())
    span, = report(recording)["spans"]
    assert span["calls"] == calls
    assert inside_ns <= span["total_ns"] <= outside_ns
    assert asleep_ns <= span["wait_ns"] <= locking_ns
    assert [wait["lock"] for wait in span["waits"]] == ["table_lock"]


def test_tail_calls_last_until_their_callee_returns(config):
    recording, _ = record(config("to_*", "maybe_to_local"), "tails")
    result = report(recording)
    assert table(result) == {"to_span": (1, 0, 0), "to_local": (1, 0, 0), "to_library": (1, 0, 0),
                             "maybe_to_local": (2, 0, 0), "to_pointer": (1, 0, 0)}
    assert [name for name, start, end in timeline(recording) if end - start < INSIDE_US] == [
        "to_pointer"]
    assert any("to_pointer can end by jumping through a pointer" in note
               for note in result["notes"])


@pytest.mark.parametrize("scenario, flags, calls, unwound", [
    ("recursion", (), 200, 0),
    ("throws", (), 3, 3),
    ("jumps", (), 3, 3),
    ("jumps", ("-D_FORTIFY_SOURCE=2",), 3, 3),
    ("cancels", (), 3, 3),
])
def test_calls_end_when_they_are_left(config, scenario, flags, calls, unwound):
    recording, _ = record(config("descend", "afterwards"), scenario, *flags)
    assert table(report(recording)) == {"descend": (calls, unwound, 0), "afterwards": (1, 0, 0)}
    slices = timeline(recording)
    afterwards = next(start for name, start, _ in slices if name == "afterwards")
    for name, start, end in slices:
        assert name == "afterwards" or start + INSIDE_US <= end <= afterwards - AFTER_US


def test_recursion_that_is_inlined_in_itself_is_admitted(config):
    result = report(record(config("descend"), "recursion", "-DRECURSIVE=")[0])
    assert table(result)["descend"][0] < 200
    assert any('"descend" is only partly seen' in note for note in result["notes"])


def test_calls_in_flight_at_attach_and_at_the_end(config, spawn):
    path = config("descend")
    recording = path.with_suffix(".lockbpf")
    target = spawn(build("spans.cc"), "in-flight")
    tracer = spawn(LOCKBPF, "-c", path, "-p", target.pid, "-d", "60", "--overhead", "100", "-o",
                   recording, ready=False)
    eventually(lambda: "thread-stack" in so_far(recording))
    print(file=target.stdin, flush=True)
    assert target.stdout.readline() == "done\n"
    tracer.send_signal(signal.SIGINT)
    tracer.communicate()
    assert table(report("-c", path, recording)) == {"descend": (4, 0, 4)}
    assert len(timeline(recording)) == 4


def test_windows_cut_calls_and_leave_them_balanced(config, spawn):
    path = config("descend")
    recording = path.with_suffix(".lockbpf")
    target = spawn(build("spans.cc"), "endless")
    trace_until(spawn, recording, lambda seen: any(span["calls"] for span in seen["spans"]),
                "-c", path, "-p", target.pid, "--overhead", 10, at_least_s=1)
    result = report(recording)
    calls, unwound, _ = table(result)["descend"]
    assert result["coverage"]["probed_fraction"] < 1
    assert (calls, unwound) == (len(timeline(recording)), 0)
