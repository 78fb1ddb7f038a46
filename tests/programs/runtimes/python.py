"""CPython's "gil", "lock", "rlock", or a lock used through "acquire". See contend.h."""

import concurrent.futures
import queue
import sys
import threading
import time

MODE = sys.argv[-1]
lock = threading.RLock() if MODE == "rlock" else threading.Lock()
jobs = queue.Queue()
simple_jobs = queue.SimpleQueue()
never = threading.Event()
pool = concurrent.futures.ThreadPoolExecutor(3)


def hold_slowly():
    with lock:
        time.sleep(0.01)


def wait_often():
    with lock:
        pass


def take_turns():
    lock.acquire()
    time.sleep(0.01)
    lock.release()


def compute():
    sum(number * number for number in range(500_000))


def give_work():
    time.sleep(0.02)
    jobs.put(None)
    simple_jobs.put(None)
    pool.submit(time.sleep, 0.002).result()


def start_repeating(step):
    def repeat():
        while True:
            step()
            time.sleep(0.001)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    return thread


both = {"gil": compute, "acquire": take_turns}.get(MODE)
first = start_repeating(both or hold_slowly)
start_repeating(both or wait_often)
for idle in jobs.get, simple_jobs.get, never.wait, lambda: never.wait(0.02), first.join, give_work:
    start_repeating(idle)
print("ready", flush=True)
sys.stdin.read()
