"""Watches a recording grow, so that a test waits for what lockbpf has seen and not for a time."""

import json
import time

from harness import LOCKBPF, lockbpf
from terminal import eventually


def so_far(recording, format_name="events"):
    """Empty until the recording has its first chunk."""
    return lockbpf("report", "-f", format_name, recording, status=None).stdout


def trace_until(spawn, recording, seen, *arguments, at_least_s, status=0):
    """The JSON report of one trace, which is ended once `seen` is true of its report so far.

    On a busy machine a thread can miss a whole probe window, so no fixed duration is enough.
    """
    tracer = spawn(LOCKBPF, "-f", "json", "-d", 0, "-o", recording, *arguments, ready=False)
    eventually(recording.exists)
    time.sleep(at_least_s)
    eventually(lambda: (out := so_far(recording, "json")) and seen(json.loads(out)),
               lambda: so_far(recording, "text"))
    tracer.terminate()
    out, _ = tracer.communicate(timeout=60)
    assert tracer.returncode == status, out
    return json.loads(out)
