"""Five threads that hang on five locks, each in a way that resembles idling, among idle ones."""

import os
import queue
import sys
import threading
import time
from pathlib import Path

FUTEX_CALL, SEMAPHORE_WAIT = "202", "0x189"


def held():
    lock = threading.Lock()
    lock.acquire()
    return lock


def wait(_self, _timeout, waiter):
    """All that Condition.wait does, but for being in threading.py."""
    waiter.acquire()


def enter(lock):
    with lock:
        pass


def retake(condition):
    with condition:
        condition.wait()


def is_asleep(thread):
    """The GIL's waits have a timeout."""
    call = Path(f"/proc/self/task/{thread.native_id}/syscall").read_text().split()
    return call[0] == FUTEX_CALL and call[2] == SEMAPHORE_WAIT and call[4] == "0x0" and call[1]


def settle(thread, left=None):
    """Returns the futex that THREAD sleeps on, once that is another than LEFT."""
    while (futex := is_asleep(thread)) in (False, left):
        time.sleep(0.01)
    return futex


def start(function, *arguments):
    """Thread.start() waits for an Event."""
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread, settle(thread)


first, _ = start(wait, None, None, held())
start(enter, held())
start(enter, threading.Condition(held()))
for kind in threading.Lock, threading.RLock:
    condition = threading.Condition(kind())
    notified = start(retake, condition)
    condition.acquire()
    condition.notify()
    settle(*notified)
for idle in queue.Queue().get, threading.Event().wait, threading.Semaphore(0).acquire, first.join:
    start(idle)
print("ready", file=sys.stderr if "exit" in sys.argv else sys.stdout, flush=True)
if "exit" not in sys.argv:
    sys.stdin.read()
os._exit(0)
