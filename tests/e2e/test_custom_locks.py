"""The config's `functions`: a program's own locks get what pthread locks get, and nothing false."""

import json
import os
import subprocess

import pytest

from growing import so_far, trace_until
from harness import (BUILT, LOCKBPF, PROGRAMS, build, functions, lock_named, lockbpf, most_blamed,
                     need)
from terminal import eventually
from verdicts import evidence, verdicts

LOCKS = str(PROGRAMS / "custom" / "locks.c")
KINDS = ["spin", "atomic", "futex", "jumping", "calling", "pointer", "gate", "layered", "helped"]
HELD_NS = 5 * 20_000_000


def entry(kind, **keys):
    return {"acquire": f"{kind}_take", "release": f"{kind}_drop", "arg": 0, **keys}


EVERY_KIND = [entry(kind, try_acquire=f"{kind}_try") for kind in KINDS]


@pytest.fixture
def config(tmp_path):
    def write(entries=EVERY_KIND, **sections):
        path = tmp_path / "locks.yaml"
        path.write_text(json.dumps({"functions": entries, **sections}))
        return path

    return write


def users():
    return build("custom/users.c", LOCKS)


def launch(config, *command, kind="spin", options=()):
    done = lockbpf("-f", "json", "-c", config, "--fail-on", "never", *options, "--", *command,
                   env={**os.environ, "KIND": kind})
    return json.loads(done.stdout)


def acquisitions(result):
    """Of the program's own locks."""
    return {lock["name"]: lock["acquisitions"] for lock in result["locks"]
            if lock["kind"] in ("custom", "mutex") and
            not lock["name"].startswith(("dl_", "_dl_", "object_mutex"))}


def notes(result):
    return "\n".join(note for note in result["notes"] if "locks.yaml" in note)


@pytest.mark.parametrize("kind", KINDS)
def test_both_orders_with_a_mutex_give_one_cycle_of_two_locks(config, kind):
    result = launch(config(), users(), "cycle", kind=kind)
    assert acquisitions(result) == {"table": 2, "plain": 2}
    assert lock_named(result, "table")["kind"] == "custom"
    assert verdicts(result) == ["error order-cycle"]
    assert sorted(evidence(result["findings"][0])) == [
        ("plain", "plain_first", "table", "plain_first"),
        ("table", "custom_first", "plain", "custom_first")]
    assert notes(result) == ""


@pytest.mark.parametrize("kind", KINDS)
def test_only_a_successful_try_is_a_hold(config, kind):
    result = launch(config(), users(), "tries", kind=kind)
    assert acquisitions(result) == {"table": 2, "plain": 1}
    assert [(edge["from"], edge["to"]) for edge in result["edges"] if edge["blocking"]] == []
    assert verdicts(result) == []


def test_try_that_jumps_into_libc_for_its_result(config):
    path = config([entry("jumping", try_acquire="jumping_try_errno", try_success=0)])
    result = launch(path, users(), "errno")
    assert (acquisitions(result), verdicts(result)) == ({"table": 1}, [])


@pytest.mark.parametrize("kind", KINDS)
def test_waits_and_holds_are_measured_and_blamed(config, kind):
    result = launch(config(), users(), "contended", kind=kind)
    table = lock_named(result, "table")
    assert acquisitions(result) == {"table": 10}
    assert table["wait_ns"] > 0.7 * HELD_NS and table["hold_ns"] > 0.9 * HELD_NS
    row = most_blamed(result)
    assert (functions(row["waiter"])[0], functions(row["holder"])[0]) == ("victim", "hog")
    assert (result["unclassified"], verdicts(result)) == ([], [])


@pytest.mark.parametrize("kind", ["futex", "calling", "gate"])
def test_sleeping_waits_need_no_probe(config, kind):
    result = launch(config(), users(), "contended", kind=kind, options=["--overhead", "0"])
    first = result["locks"][0]
    assert (first["name"].split(".")[0], first["kind"]) == ("table", "custom")
    assert first["wait_ns"] > 0.7 * HELD_NS
    assert "none at --overhead 0" in notes(result)


@pytest.mark.parametrize("kind", KINDS)
def test_crowd_gives_no_finding(config, kind):
    result = launch(config(), users(), "crowd", kind=kind)
    assert (acquisitions(result).keys(), verdicts(result)) == ({"table", "plain"}, [])
    assert 2900 <= acquisitions(result)["table"] <= 3000


@pytest.mark.parametrize("kind", ["calling", "pointer", "gate"])
def test_calls_cut_by_windows_give_no_finding_and_no_second_lock(config, spawn, kind, tmp_path):
    def taken(result):
        return {name for name, count in acquisitions(result).items() if count}

    target = spawn(users(), "endless", "paused", env={**os.environ, "KIND": kind})
    print(file=target.stdin, flush=True)
    result = trace_until(spawn, tmp_path / "out", lambda seen: len(taken(seen)) > 1, "-c", config(),
                         "-p", target.pid, "--overhead", 10, at_least_s=1)
    assert verdicts(result) == []
    assert result["locks"][0]["name"] == "table"
    assert taken(result) == {"table", "plain"}


def test_direct_calls_on_the_wrapped_mutex_count_as_the_wrapper(config):
    result = launch(config(), users(), "inside")
    assert (acquisitions(result), verdicts(result)) == ({"table": 5, "plain": 1}, [])
    assert [(edge["from"], edge["to"]) for edge in result["edges"]] == [("table", "plain")]


@pytest.mark.parametrize("scenario, errors", [("readers", []), ("writer", ["error order-cycle"])])
def test_shared_holds_with_the_lock_in_a_later_argument(config, scenario, errors):
    path = config([entry("write", arg=1, acquire_shared="read_take", release_shared="read_drop")])
    result = launch(path, users(), scenario)
    assert acquisitions(result) == {"table": 3, "plain": 2}
    assert verdicts(result) == errors


def test_implied_lock_in_the_hierarchy(config):
    path = config([{"acquire": "loader_take", "release": "loader_drop", "name": "loader",
                    "recursive": True}],
                  locks=[{"name": "loader", "variable": "loader", "level": 0},
                         {"name": "plain", "variable": "plain", "level": 1}])
    result = launch(path, users(), "implied")
    assert acquisitions(result) == {"loader": 4, "plain": 1}
    assert [(finding["kind"], finding["locks"]) for finding in result["findings"]] == [
        ("hierarchy", ["plain", "loader"])]


def test_one_function_is_a_lock_a_span_and_a_checkpoint(config):
    path = config(spans=["jumping_*", "checked"], locks=[{"name": "table", "variable": "table"}],
                  **{"assert": [{"at": "jumping_take", "holds_none": True},
                                {"at": "jumping_drop", "holds": "table"},
                                {"at": "checked", "not_holds": "table"}]})
    result = launch(path, users(), "checks", kind="jumping")
    assert acquisitions(result) == {"table": 1}
    assert verdicts(result) == ["error assertion not-holds"]
    assert {span["function"]: (span["calls"], span["unwound"]) for span in result["spans"]} == {
        "jumping_take": (1, 0), "jumping_drop": (1, 0), "checked": (1, 0)}


def test_wait_inside_a_span_inside_an_acquire(config):
    result = launch(config(spans=["spin_t*"]), users(), "contended")
    spans = {span["function"]: span for span in result["spans"]}
    assert (acquisitions(result), verdicts(result)) == ({"table": 10}, [])
    assert spans["spin_take"]["calls"] == 10 and spans["spin_take"]["wait_ns"] > 0.7 * HELD_NS


def test_thread_cancelled_while_it_waits(config):
    result = launch(config(), users(), "cancel")
    assert (acquisitions(result), verdicts(result)) == ({"table": 1}, [])


LATCH = {"acquire": "db::Latch::lock", "release": "db::Latch::unlock", "arg": 0}


def test_overloads_are_named_and_can_be_told_apart(config):
    program = build("custom/members.cc")
    result = launch(config([LATCH]), program, "overloads")
    assert (acquisitions(result), verdicts(result)) == ({"latch": 2}, [])
    assert "is ambiguous" in notes(result) and "db::Latch::lock(int)" in notes(result)

    result = launch(config([{**LATCH, "acquire": "db::Latch::lock()"}]), program, "overloads")
    assert (acquisitions(result), notes(result)) == ({"latch": 2}, "")


def test_acquire_that_throws(config):
    result = launch(config([LATCH]), build("custom/members.cc"), "throws")
    assert (acquisitions(result), verdicts(result)) == ({"latch": 1, "outer": 1, "other": 3}, [])


@pytest.mark.parametrize("scenario", ["fibers", "fibers-by-hand"])
def test_acquire_that_switches_fibers(config, scenario):
    result = launch(config([LATCH]), build("custom/members.cc"), scenario)
    assert verdicts(result) == []
    assert ("outer", "other") not in {(edge["from"], edge["to"]) for edge in result["edges"]}


def test_lock_that_the_compiler_built_into_its_functions(config):
    result = launch(config([entry("clone")]), build("custom/compiled.c"))
    assert (acquisitions(result), verdicts(result)) == ({"only_lock": 3, "plain": 3}, [])


@pytest.mark.parametrize("compiler, debug, said", [
    ("gcc", "-g0", "clone_take.constprop.0: the compiler changed its arguments"),
    ("clang", "-g", "clone_take: the compiler changed its arguments"),
    ("clang", "-g0", "it makes no use of argument 0"),
])
def test_dropped_argument_that_cannot_be_recovered_is_refused(config, compiler, debug, said):
    result = launch(config([entry("clone")]), build("custom/compiled.c", debug, compiler=compiler))
    assert (acquisitions(result), verdicts(result)) == ({"plain": 3}, [])
    assert said in notes(result)


@pytest.mark.parametrize("kind, seen, said", [
    ("gone", {}, '"gone_take" is only inlined, as in inlines_both'),
    ("early", {"some_lock": 3}, '"early_take" is only partly seen: it is inlined in inlines_take'),
    ("both", {"some_lock": 3}, '"both_drop" is only partly seen'),
    ("late", {}, '"late_drop" is inlined in inlines_drop, where a hold would seem never to end'),
])
def test_inlined_calls_are_admitted_and_give_no_finding(config, kind, seen, said):
    path = config([entry(kind)], locks=[{"name": "some", "variable": "some_lock"}],
                  **{"assert": [{"at": "needs_lock", "holds": "some"}]})
    result = launch(path, build("custom/compiled.c"))
    assert (acquisitions(result), verdicts(result)) == ({"plain": 3, **seen}, [])
    assert said in notes(result)


@pytest.mark.parametrize("keys, seen, said", [
    ({"release": "spin_dorp"}, {}, 'no function matches "spin_dorp"; did you mean "spin_drop"?'),
    ({"arg": 1}, {}, "it makes no use of argument 1"),
    ({"release": "murky_drop"}, {}, "starts with an instruction that the kernel cannot probe"),
    ({"acquire": "spin_*", "release": "spin_d*"}, {}, 'spin_drop is also matched by "spin_d*"'),
    ({"try_acquire": "murky_try"}, {}, "cannot probe the exits of murky_try"),
])
def test_half_a_lock_gives_no_finding(config, keys, seen, said):
    result = launch(config([entry("spin", **keys)]), users(), "tries")
    assert (acquisitions(result), verdicts(result)) == ({"plain": 1, **seen}, [])
    assert said in notes(result)


def test_stripped_library_with_a_debug_file(config, tmp_path):
    library, debug = tmp_path / "liblocks.so", tmp_path / "liblocks.debug"
    built = build("custom/locks.c", "-shared", "-fPIC")
    subprocess.run(["objcopy", "--only-keep-debug", built, debug], check=True)
    subprocess.run(["objcopy", "-S", f"--add-gnu-debuglink={debug}", built, library], check=True)
    result = launch(config(), build("custom/users.c", str(library)), "cycle", kind="layered")
    assert acquisitions(result) == {"table": 2, "plain": 2}


def test_stripped_program_with_a_debug_file(config, tmp_path):
    program, debug = tmp_path / "users", tmp_path / "users.debug"
    subprocess.run(["objcopy", "--only-keep-debug", users(), debug], check=True)
    subprocess.run(["objcopy", "-S", f"--add-gnu-debuglink={debug}", users(), program], check=True)
    assert verdicts(launch(config(), program, "cycle")) == ["error order-cycle"]


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_wrapper_in_a_static_program(config, compiler):
    need(compiler)
    program = build("custom/users.c", LOCKS, "-static", "-idirafter", "/usr/include", "-idirafter",
                    "/usr/include/x86_64-linux-gnu", compiler=compiler)
    result = launch(config(), program, "tries", kind="calling")
    assert verdicts(result) == [] and acquisitions(result) == {"table": 2, "plain": 1}


def test_missing_function_is_told_at_once_and_found_when_it_is_loaded(config, spawn, tmp_path):
    target = spawn(build("custom/plugin_host.c"), build("custom/locks.c", "-shared", "-fPIC"))
    tracer = spawn(LOCKBPF, "-f", "json", "-c", config([entry("spin")]), "-p", target.pid, "-d",
                   "60", "--overhead", "100", "-o", tmp_path / "out", ready=False,
                   stderr=subprocess.PIPE)
    assert any('no function matches "spin_take"' in line for line in tracer.stderr)
    print(file=target.stdin, flush=True)
    eventually(lambda: "name=table" in so_far(tmp_path / "out"))
    target.stdin.close()
    result = json.loads(tracer.communicate()[0])
    assert acquisitions(result)["table"] > 0
    assert (notes(result), verdicts(result)) == ("", [])


def test_go_functions_are_refused(config):
    need("go")
    program = BUILT / "grow"
    subprocess.run(["go", "build", "-o", program, PROGRAMS / "custom" / "grow.go"], check=True)
    path = config([{"acquire": "main.descend", "release": "main.main"}], spans=["main.descend"],
                  **{"assert": [{"at": "main.descend", "holds_none": True}]})
    result = launch(path, program)
    assert "cannot probe main.descend" in notes(result) and "it is a Go function" in notes(result)
    assert (result["locks"], result["spans"]) == ([], [])
