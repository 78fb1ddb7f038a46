"""Mono's locks.PID traces, from the file to the verdicts."""

import random
import subprocess

import pytest

from harness import build, lock_named, lockbpf, report

KINDS = ["Invalid", "LoaderLock", "ImageDataLock", "DomainLock", "DomainAssembliesLock",
         "DomainJitCodeHashLock", "IcallLock", "AssemblyBindingLock", "MarshalLock", "ClassesLock",
         "LoaderGlobalDataLock", "ThreadsLock"]
LOADER, IMAGE, DOMAIN, JIT, MARSHAL = 1, 2, 3, 5, 8
LEVELS = {LOADER: 0, DOMAIN: 1, JIT: 2, MARSHAL: 2}
LEAF = 3
HOLDS_NONE, NOT_HOLDS, HOLDS, ACQUIRED, RELEASED = range(5)
VIOLATION = ("ERROR: tried to acquire lock DomainLock at {} while holding MarshalLock at {}: "
             "Hierarchy violation.\n")


def line(record, kind, site, thread="7f0000000a00", instance=0):
    return (f"{thread},{record},{kind},0x7f00dead{kind:02x}{instance:02x},"
            f"add_record,mono_image_lock_full,{site},(nil),(nil)\n")


def decode(trace, *options, status=(0, 3)):
    return lockbpf("report", "-f", "mono", *options, "-", input=trace, status=status).stdout


def test_a_clean_trace_has_no_findings_and_no_notes_on_the_built_in_hierarchy():
    trace = (line(ACQUIRED, LOADER, "load") + line(ACQUIRED, DOMAIN, "domain") +
             line(ACQUIRED, LOADER, "again") + line(RELEASED, LOADER, "again") +
             line(RELEASED, DOMAIN, "domain") + line(RELEASED, LOADER, "load"))
    assert decode(trace, status=0) == ""
    result = report("-", input=trace, status=0)
    assert result["findings"] == [] and result["coverage"]["complete"]
    assert lock_named(result, "DomainLock")["acquisitions"] == 1
    assert lock_named(result, "DomainLock")["kind"] == "mono"
    assert "hierarchy:" not in lockbpf("report", "-", input=trace).stdout


def acquire_verdicts(held, lock, site):
    """The table of docs/config.md, in the decoder's words."""
    kind = lock[0]
    for other, other_site in held:
        verdict = None
        if other == lock:
            if kind not in LEVELS:
                verdict = "WARNING", "Avoid taking simple locks recursively"
        elif kind == LOADER:
            if all(lock != entry for entry, _ in held):
                verdict = ("ERROR",
                           "Acquired a global lock after a regular lock without having it before.")
        elif LEVELS.get(other[0], LEAF) >= LEVELS.get(kind, LEAF):
            verdict = "ERROR", "Hierarchy violation."
        if verdict:
            yield (f"{verdict[0]}: tried to acquire lock {KINDS[kind]} at {site} while holding "
                   f"{KINDS[other[0]]} at {other_site}: {verdict[1]}\n")


def release_verdicts(held, lock, site):
    released = f"released lock {KINDS[lock[0]]} at {site}"
    if not held:
        yield f"ERROR: {released} while holding no locks!\n"
    elif held[-1][0] != lock:
        if lock[0] != LOADER or sum(entry == lock for entry, _ in held) < 2:
            yield (f"WARNING: {released} out of order with {KINDS[held[-1][0][0]]} "
                   f"at {held[-1][1]}!\n")


@pytest.mark.parametrize("seed", range(3))
def test_random_traces_get_the_verdicts_of_the_rules(seed):
    rand = random.Random(seed)
    threads = {name: [] for name in ("7f0100000001", "7f0200000001", "c")}
    trace, expected = [], []
    for _ in range(2000):
        thread, held = rand.choice(list(threads.items()))
        kind = rand.choice([LOADER, LOADER, *range(len(KINDS))])
        lock = (kind, 0 if kind == LOADER else rand.randrange(2))
        site = f"site_{rand.randrange(20)}"
        if rand.random() < 0.9 / (1 + len(held) / 2):
            record = ACQUIRED
            expected += acquire_verdicts(held, lock, site)
            held.append((lock, site))
        else:
            record = RELEASED
            if held and rand.random() < 0.9:
                lock = rand.choice(held[-2:])[0]
            expected += release_verdicts(held, lock, site)
            for newest in [i for i, (entry, _) in enumerate(held) if entry == lock][-1:]:
                del held[newest]
        trace.append(line(record, lock[0], site, thread, lock[1]))
    assert decode("".join(trace), status=3).splitlines(keepends=True) == expected


@pytest.mark.parametrize("record, kind, broken", [
    (HOLDS_NONE, 0, True), (NOT_HOLDS, IMAGE, True), (NOT_HOLDS, DOMAIN, False),
    (HOLDS, IMAGE, False), (HOLDS, DOMAIN, True)])
def test_assertion_records(record, kind, broken):
    trace = (line(HOLDS_NONE, 0, "before") + line(ACQUIRED, IMAGE, "take") +
             line(record, kind, "check") + line(RELEASED, IMAGE, "drop"))
    findings = report("-", input=trace, status=3 * broken)["findings"]
    assert [finding["kind"] for finding in findings] == ["assertion"] * broken
    assert (" at check" in decode(trace)) == broken


def test_a_config_replaces_the_hierarchy(tmp_path):
    trace = line(ACQUIRED, MARSHAL, "emit_wrapper") + line(ACQUIRED, DOMAIN, "create_domain")
    config = tmp_path / "mono.yaml"
    config.write_text("locks:\n"
                      "- {name: domain, variable: DomainLock, level: 1}\n"
                      "- {name: marshal, variable: MarshalLock, level: 2}\n"
                      "allow: [{acquire: domain, holding: marshal, at: create_domain}]\n")
    assert decode(trace, status=3) == VIOLATION.format("create_domain", "emit_wrapper")
    assert decode(trace, "-c", config, status=0) == ""


def run_tracer(*flags):
    binary = build("mono_tracer.c", "-fno-optimize-sibling-calls", *flags)
    return binary, subprocess.run([binary], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("flag", ["-pie", "-no-pie"])
def test_the_binary_names_the_sites(flag):
    binary, trace = run_tracer(flag)
    assert decode(trace, "--binary", binary) == VIOLATION.format("create_domain", "emit_wrapper")


def test_an_address_with_no_symbol_prints_as_hex():
    stripped, trace = run_tracer("-pie", "-s")
    address = f"[{trace.split(',')[4].removeprefix('0x')}]"
    assert decode(trace, "--binary", stripped) == VIOLATION.format(address, address)
    assert decode(trace) == VIOLATION.format(address, address)


def test_a_wrong_binary_is_refused(tmp_path):
    _, trace = run_tracer("-pie")
    (tmp_path / "text").write_text("not ELF")
    for binary, words in ((build("recorded.c"), "do not fit"), (tmp_path / "text", "ELF"),
                          (tmp_path / "missing", "No such file")):
        done = lockbpf("report", "--binary", binary, "-", input=trace, status=1)
        assert words in done.stderr and str(binary) in done.stderr and not done.stdout


def test_a_malformed_line_stops_the_report(tmp_path):
    path = tmp_path / "locks.77"
    path.write_text(line(ACQUIRED, IMAGE, "take") + "\n" + line(RELEASED, IMAGE, "drop")[:30])
    done = lockbpf("report", path, status=1)
    assert f"{path}:3: malformed" in done.stderr and done.stderr.count("\n") == 1
    assert not done.stdout
