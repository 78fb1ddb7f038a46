"""Waits, their blame and their causes, on programs whose culprit is known."""

import collections
import functools
import json
import re

import pytest

from harness import BUILT, PROGRAMS, build, functions, lock_named, lockbpf, report, trace

WITH_AND_WITHOUT_PROBES = pytest.mark.parametrize("overhead", [100, 0])
WAITS = 3 * 3  # waiters and rounds


@functools.cache
def record(scene, overhead):
    """The recording of a scene, its report, and the waiting that the program itself timed."""
    path = BUILT / f"contention-{scene}-{overhead}.rec"
    done = lockbpf("-f", "json", "-o", path, "--overhead", overhead, "--", build("contention.c"),
                   scene)
    return path, json.loads(done.stdout), int(re.search(r"waited (\d+)", done.stderr)[1])


def blamed_on(result, lock, function):
    """The rows of a lock whose holder is in the function, checked to have most of its waiting."""
    rows = [row for row in result["contention"] if row["lock"] == lock["name"]]
    assert sum(row["wait_ns"] for row in rows) == lock["wait_ns"]
    guilty = [row for row in rows if functions(row["holder"])[:1] == [function]]
    assert sum(row["wait_ns"] for row in guilty) >= 0.85 * lock["wait_ns"]
    return guilty


def line_of(text):
    lines = (PROGRAMS / "contention.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_the_slow_holder_is_blamed_where_it_took_the_lock():
    _, result, _ = record("asleep", 100)
    row = blamed_on(result, lock_named(result, "hot"), "slow_holder")[0]
    assert row["holder_site"] == "acquire"
    assert functions(row["holder"])[:3] == ["slow_holder", "serve_round", "main"]
    assert row["holder"][0]["line"] == line_of("the slow acquisition")
    assert functions(row["waiter"])[:2] == ["quick_user", "waiter"]


@WITH_AND_WITHOUT_PROBES
@pytest.mark.parametrize("scene, name", [("asleep", "hot"), ("rwlock", "table"), ("retake", "hot")])
def test_the_total_matches_the_programs_clock(scene, name, overhead):
    _, result, waited_ns = record(scene, overhead)
    lock = result["locks"][0]
    assert lock["name"] == name
    assert lock["wait_ns"] == pytest.approx(waited_ns, rel=0.1)
    assert lock["contentions"] >= WAITS
    rows = blamed_on(result, lock, "slow_holder")
    assert {row["holder_site"] for row in rows} == {"acquire" if overhead else "release"}


@WITH_AND_WITHOUT_PROBES
def test_an_idle_pool_is_not_contention(overhead):
    _, result, _ = record("asleep", overhead)
    others_ns = sum(lock["wait_ns"] for lock in result["locks"][1:] + result["unclassified"])
    assert others_ns < 0.05 * result["locks"][0]["wait_ns"]
    assert result["open_waits"] == []


def test_sampled_waits_are_still_blamed_on_the_slow_holder():
    result = trace("--overhead", 0, "--", build("convoy.c"), status=0)
    lock = lock_named(result, "hot")
    assert result["coverage"]["sampled_waits"] > 100
    blame = collections.Counter()
    for row in result["contention"]:
        if row["lock"] == "hot":
            blame[(functions(row["holder"]) or [row["holder_site"]])[0]] += row["wait_ns"]
    assert blame.total() == lock["wait_ns"]
    assert blame["slow_holder"] > 3 * (blame["quick_user"] + blame["unknown"]), blame


def test_spinning_is_timed_by_the_probes():
    _, result, waited_ns = record("spin", 100)
    lock = lock_named(result, "spinner")
    assert (lock["contentions"], lock["acquisitions"]) == (3, 6)
    assert lock["wait_ns"] == pytest.approx(waited_ns, rel=0.1)
    blamed_on(result, lock, "slow_holder")


@WITH_AND_WITHOUT_PROBES
def test_a_sleeping_holder_shows_its_call_and_stack(overhead):
    holder = record("asleep", overhead)[1]["locks"][0]["holders"][0]
    assert holder["sleep_call"] == "clock_nanosleep"
    assert "write_to_disk" in functions(holder["sleep_stack"])
    assert holder["sleep_call_ns"] > 0.7 * holder["wait_ns"]


def test_a_busy_holder_is_not_said_to_sleep():
    holder = record("running", 0)[1]["locks"][0]["holders"][0]
    assert holder["running_ns"] > 10 * (holder["asleep_ns"] + holder["blocked_ns"])


def test_a_preempted_holder_is_short_of_a_cpu():
    holder = record("preempted", 0)[1]["locks"][0]["holders"][0]
    assert holder["preempted_ns"] > holder["running_ns"] + holder["asleep_ns"]


@WITH_AND_WITHOUT_PROBES
def test_a_chain_of_locks_leads_to_its_root(overhead):
    _, result, _ = record("chained", overhead)
    holder = lock_named(result, "hot")["holders"][0]
    assert holder["blocked_on"] == "root"
    assert holder["blocked_on_ns"] > 0.7 * holder["wait_ns"]
    blamed_on(result, lock_named(result, "root"), "root_holder")


def test_a_wait_that_never_ends_is_counted_and_listed(spawn):
    target = spawn(build("contention.c"), "stuck")
    result = trace("-p", target.pid, "-d", "500ms")
    [wait] = result["open_waits"]
    assert (wait["lock"], wait["thread"], wait["owner_tid"]) == ("hot", "waiter", target.pid)
    assert "quick_user" in functions(wait["waiter"])
    assert wait["wait_ns"] == lock_named(result, "hot")["wait_ns"] >= 400e6


def test_recordings_merge_by_class():
    (first, probed, _), (second, unprobed, _) = record("chained", 100), record("chained", 0)
    merged = report(first, second)
    for name in "hot", "root":
        assert lock_named(merged, name)["wait_ns"] == (lock_named(probed, name)["wait_ns"]
                                                       + lock_named(unprobed, name)["wait_ns"])


def test_filters_narrow_the_report():
    path, whole, _ = record("chained", 0)

    def waits(*options):
        return {lock["name"]: lock["wait_ns"] for lock in report(path, *options)["locks"]
                if lock["name"] in ("hot", "root")}

    hot, root = (lock_named(whole, name)["wait_ns"] for name in ("hot", "root"))
    assert waits("--lock", "r*t") == {"root": root}
    assert waits("--thread", "waiter") == waits("--top", 1) == {"hot": hot}
    assert waits("--process", "other") == {}
    assert waits("--to", "200ms").get("hot", 0) + waits("--from", "200ms")["hot"] == hot
