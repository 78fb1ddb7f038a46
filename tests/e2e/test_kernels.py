"""The same binary on Debian's kernels, fully preemptible. Only here is the whole system traced."""

import json

import pytest

import guest
from harness import build, functions, lock_named, most_blamed

SCRIPT = """
start() {
    name=$1; shift
    echo "running $name"
    timeout -s KILL 60 lockbpf -f json "$@" > $name.json 2> $name.err & tracer=$!
}
finish() {
    wait $tracer
    echo $? > $name.status
}
run() {
    start "$@"
    finish
}
uname -r > release
dmesg | grep 'Dynamic Preempt' > preempt

run exact -- capture flat-out 3000
run every -- capture every
run unwinding -- unwinding
run no-overlap -- order no-overlap
run family -- sh -c 'capture once 100; capture once 100 & capture once 100; wait'

sleep 600 | capture serve 0 > /dev/null & busy=$!
run windows -p $busy -d 2
kill $busy

mkdir /sys/fs/cgroup/shops
shop 600 & outside=$!
sh -c 'echo $$ > /sys/fs/cgroup/shops/cgroup.procs; exec shop 600' & inside=$!
echo $outside $inside > pids
start all -a -d 0 -o /tmp/all
while [ ! -e /tmp/all ] && kill -0 $tracer; do sleep 0.1; done
shop 1
kill $tracer
finish
run all-probed -a -d 4 --overhead 50
run cgroup --cgroup /sys/fs/cgroup/shops -d 1
dmesg | grep -E 'BUG|WARNING|Oops' > complaints
"""


@pytest.fixture(scope="module", params=["6.1", "6.12"])
def out(request, tmp_path_factory):
    programs = [build("capture.c"), build("unwinding.cc"), build("order.c", "-O1", "-fno-inline"),
                build("../../docs/example/shop.c")]
    files = guest.run(request.param, SCRIPT, programs, tmp_path_factory.mktemp("guest"))
    assert (files / "release").read_text().startswith(request.param + ".")
    assert "full" in (files / "preempt").read_text()
    return files


def result_of(out, name, status=0):
    assert int((out / f"{name}.status").read_text()) == status, (out / f"{name}.err").read_text()
    result = json.loads((out / f"{name}.json").read_text())
    assert result["coverage"]["complete"] and result["coverage"]["lost_events"] == 0
    return result


def pids_with(result, name):
    """A short trace may be one window, which has all the waiting."""
    return {lock["pid"] for lock in result["locks"]
            if lock["name"] == name and lock["wait_ns"] + lock["probed_wait_ns"]}


def test_counts_and_stacks_are_exact_under_preemption(out):
    result = result_of(out, "exact")
    assert result["findings"] == []
    assert [lock_named(result, name)["acquisitions"] for name in ("outer", "inner")] == [12000] * 2
    assert result["coverage"]["rooted_stacks"] > 0.9 * result["coverage"]["acquire_stacks"]
    rows = [row for row in result["contention"] if row["lock"] == "outer"]
    assert {functions(row["waiter"])[0] for row in rows} == {"nest"}


def test_every_function_is_probed(out):
    result = result_of(out, "every")
    assert [lock_named(result, name)["acquisitions"] for name in ("plain", "rwlock", "spin")] == \
        [4, 8, 2]


def test_cancellation_and_exceptions_are_unharmed(out):
    assert lock_named(result_of(out, "unwinding"), "guarded")["acquisitions"] == 61


def test_a_joined_thread_does_not_overlap_the_next(out):
    assert [each["reason"] for each in result_of(out, "no-overlap")["findings"]] == ["no-overlap"]


def test_children_are_followed(out):
    locks = result_of(out, "family")["locks"]
    assert [lock["acquisitions"] for lock in locks if lock["name"] == "inner"] == [100] * 3


def test_windows_give_no_false_finding(out):
    result = result_of(out, "windows")
    assert result["findings"] == []
    assert 0 < result["coverage"]["probed_fraction"] < 0.5


def test_the_whole_system_is_reported_by_process(out):
    result = result_of(out, "all")
    first_two = set(map(int, (out / "pids").read_text().split()))
    assert result["coverage"]["lock_calls"] == 0
    assert pids_with(result, "cache.lock") > first_two
    assert functions(most_blamed(result)["holder"])[0] == "cache_refill"


def test_the_whole_system_takes_turns_at_the_probes(out):
    result = result_of(out, "all-probed", status=3)
    probed = {each["pid"] for each in result["coverage"]["processes"] if each["lock_calls"]}
    assert probed >= set(map(int, (out / "pids").read_text().split()))


def test_a_cgroup_keeps_others_out(out):
    inside = int((out / "pids").read_text().split()[1])
    result = json.loads((out / "cgroup.json").read_text())
    assert pids_with(result, "cache.lock") == {inside}


def test_the_kernel_has_no_complaint(out):
    assert (out / "complaints").read_text() == ""
