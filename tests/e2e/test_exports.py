"""Other programs' readers accept each export, and find the JSON report's totals in it."""

import base64
import collections
import decimal
import functools
import gzip
import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

import bgv_reader
from harness import LOCKBPF, build, lockbpf, need, report, skip
from viewers import (HOLD, HOSTILE_SHOWN, HOT, HOT_ROUNDS, WAIT, chromium, export, export_file,
                     hostile_recording, hostile_shown, plain_recording, span_recording)

FLAMEGRAPH = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
SVG = "{http://www.w3.org/2000/svg}"
INVERSION = {("left_lock", "right_lock"), ("right_lock", "left_lock")}
DVM_LINE = re.compile(r"\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} +\d+ +\d+ I dvm_lock_sample: \[(.*)\]")


def run(*command, **options):
    need(command[0])
    done = subprocess.run(command, capture_output=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def waiting(*arguments):
    """The JSON report's wait_ns for each lock that has any."""
    return add_up((lock["name"], lock["wait_ns"]) for lock in report(*arguments)["locks"])


def add_up(pairs):
    totals = collections.Counter()
    for name, value in pairs:
        totals[name] += value
    return dict(+totals)


def folded(*arguments):
    lines = [line.rsplit(" ", 1) for line in export("folded", *arguments).decode().splitlines()]
    return [(stack.split(";"), int(ns)) for stack, ns in lines]


def flame_titles(*arguments):
    if not FLAMEGRAPH.exists():
        skip("libdevel-nytprof-perl is not installed")
    picture = run("perl", FLAMEGRAPH, "--countname", "ns", input=export("folded", *arguments))
    return [title.text for title in ElementTree.fromstring(picture).iter(SVG + "title")]


def pprof(command, *arguments):
    return run("go", "tool", "pprof", *command.split(), export_file("pprof", *arguments))


def pprof_samples(*arguments):
    """Each sample's contentions, delay and labels."""
    samples = re.findall(r"^ *(\d+) +(\d+): [\d ]+\n(.*)$", pprof("-raw", *arguments), re.M)
    return [(int(count), int(ns), dict(re.findall(r"(\w+):\[(.*?)\](?= \w+:\[| *$)", labels)))
            for count, ns, labels in samples]


@functools.cache
def jfr_events(*arguments):
    printed = json.loads(run("jfr", "print", "--json", export_file("jfr", *arguments)))
    assert all(event["type"] == "jdk.JavaMonitorEnter" for event in printed["recording"]["events"])
    return [event["values"] for event in printed["recording"]["events"]]


def jfr_ns(timespan):
    return int(decimal.Decimal(timespan.removeprefix("PT").removesuffix("S")) * 10**9)


def trace_events(*arguments):
    """The events, with exact times in nanoseconds."""
    text = export("trace", *arguments).decode()
    return json.loads(text, parse_float=lambda us: int(decimal.Decimal(us) * 1000))["traceEvents"]


def track_names(events):
    return {(event["pid"], event["tid"]): event["args"]["name"]
            for event in events if event["name"] == "thread_name"}


def dvm_rows(*arguments):
    lines = export("dvm", *arguments).decode().splitlines()
    return [DVM_LINE.fullmatch(line)[1].split(",") for line in lines]


def graphviz(*arguments):
    """The nodes by the first line of their label as drawn, and the edges by their ends."""
    graph = json.loads(run("dot", "-Tjson", input=export("dot", *arguments)))
    nodes = graph.get("objects", [])
    names = [next(step["text"] for step in node["_ldraw_"] if step["op"] == "T") for node in nodes]
    edges = {(names[edge["tail"]], names[edge["head"]]): edge for edge in graph.get("edges", [])}
    return dict(zip(names, nodes)), edges


def bgv_edges(nodes):
    return [(nodes[node["held"]]["label"], nodes[node["taken"]]["label"])
            for node in nodes.values() if "held" in node]


WAITING_IN = {
    "folded": lambda *a: add_up((stack[-1][1:-1], ns) for stack, ns in folded(*a)),
    "pprof": lambda *a: add_up((labels["lock"], ns) for _, ns, labels in pprof_samples(*a)),
    "jfr": lambda *a: add_up((event["monitorClass"]["name"], jfr_ns(event["weightedDuration"]))
                             for event in jfr_events(*a)),
    "trace": lambda *a: add_up((event["name"].removeprefix("wait "),
                                event["args"].get("counted_ns", event["dur"]))
                               for event in trace_events(*a) if event.get("cat") == "wait"),
    "dot": lambda *a: add_up((name, int(node["wait_ns"]))
                             for name, node in graphviz(*a)[0].items()),
    "bgv": lambda *a: add_up((node["label"], node.get("wait_ns", 0)) for node in
                             bgv_reader.read(export("bgv", *a))[1]["By class"].values()),
}


@pytest.mark.parametrize("name", WAITING_IN)
@pytest.mark.parametrize("options, locks", [
    ((), {HOT, "mild_lock"}),
    (("--top", "1"), {HOT}),
    (("--lock", "mild*", "--thread", "waiter"), {"mild_lock"}),
    (("--process", "no-such-process"), set()),
])
def test_each_lock_has_the_reports_waiting(name, options, locks):
    expected = waiting(plain_recording(), *options)
    assert set(expected) == locks
    assert WAITING_IN[name](plain_recording(), *options) == expected


@pytest.mark.parametrize("name", WAITING_IN)
def test_a_time_range_cuts_waits_as_in_the_report(name):
    waits = [event for event in trace_events(plain_recording()) if event.get("cat") == "wait"]
    start, end = ((event["ts"] + event["dur"] // 2) // 1000 for event in (waits[1], waits[3]))
    options = plain_recording(), "--from", f"{start}us", "--to", f"{end}us"
    assert 0 < waiting(*options)[HOT] < waiting(plain_recording())[HOT]
    assert WAITING_IN[name](*options) == waiting(*options)


@pytest.fixture(scope="module")
def windowed_recording(tmp_path_factory):
    """Of a program too busy to probe throughout, so that some of its waiting is not counted."""
    path = tmp_path_factory.mktemp("exports") / "windowed.lockbpf"
    lockbpf("-o", path, "--overhead", "5", "--fail-on", "never", "--",
            build("exports.c"), "holder", "waiter", "storm")
    return path


@pytest.mark.parametrize("name", WAITING_IN)
def test_totals_leave_out_what_probing_inflated(name, windowed_recording):
    assert report(windowed_recording)["coverage"]["probed_fraction"] < 1
    assert WAITING_IN[name](windowed_recording) == waiting(windowed_recording)


@pytest.mark.parametrize("name", WAITING_IN)
def test_merged_recordings_add_up(name):
    twice = {lock: 2 * ns for lock, ns in waiting(plain_recording()).items()}
    assert WAITING_IN[name](plain_recording(), plain_recording()) == twice


@pytest.mark.parametrize("by, callers", [("waiter", ["waiter", WAIT]), ("holder", ["main", HOLD])])
def test_by_chooses_the_stack(by, callers):
    stack, _ = max(folded(plain_recording(), "--by", by), key=lambda line: line[1])
    assert stack[-3:] == [*callers, f"[{HOT}]"]
    assert WAITING_IN["folded"](plain_recording(), "--by", by) == waiting(plain_recording())

    top = pprof("-top -unit=ns", plain_recording(), "--by", by)
    assert f"of {sum(waiting(plain_recording()).values())}ns total" in top
    assert top.split("cum%\n")[1].splitlines()[0].split()[-1] == callers[1]

    frames = jfr_events(plain_recording(), "--by", by)[0]["stackTrace"]["frames"]
    assert [frame["method"]["name"] for frame in frames[1::-1]] == callers


def test_flamegraph_shows_the_total():
    total = sum(waiting(plain_recording()).values())
    assert f"all ({total:,} ns, 100%)" in flame_titles(plain_recording())


def test_pprof_has_counts_hosts_and_build_ids():
    assert gzip.decompress(export("pprof", plain_recording()))
    samples = pprof_samples(plain_recording())
    assert add_up((labels["lock"], count) for count, _, labels in samples) == {
        HOT: HOT_ROUNDS, "mild_lock": 1}
    assert {labels["host"] for _, _, labels in samples} == {socket.gethostname()}

    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", build("exports.c")))[1]
    raw = pprof("-raw", plain_recording())
    assert "contentions/count delay/nanoseconds" in raw
    assert f"{build('exports.c')} {build_id}" in raw


def test_pprof_keeps_the_hosts_of_a_fleet_apart(tmp_path):
    other = tmp_path / "other.lockbpf"
    run("unshare", "--uts", "sh", "-c", 'hostname web-2 && exec "$@"', "sh",
        LOCKBPF, "-o", other, "--fail-on", "never", "--", build("exports.c"))
    samples = pprof_samples(plain_recording(), other, "--by", "holder")
    assert add_up((labels["host"], ns) for _, ns, labels in samples) == {
        socket.gethostname(): sum(waiting(plain_recording()).values()),
        "web-2": sum(waiting(other).values())}


def test_jfr_print_names_the_owner():
    printed = run("jfr", "print", export_file("jfr", plain_recording()))
    assert printed.count('previousOwner = "holder"') == HOT_ROUNDS + 1
    assert printed.count('eventThread = "waiter"') == HOT_ROUNDS + 1
    assert printed.count(f"exports.{WAIT}() line: ") == HOT_ROUNDS + 1


def test_jfr_chunks_keep_their_own_names():
    events = jfr_events(plain_recording(), hostile_recording())
    assert len({event["eventThread"]["osName"] for event in events}) == 2
    assert len({event["stackTrace"]["frames"][0]["method"]["name"] for event in events}) == 2


def test_trace_slices_nest_and_no_hold_is_lost():
    events = trace_events(plain_recording(), plain_recording())
    tracks = collections.defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            tracks[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    for slices in tracks.values():
        assert not [(a, b) for a in slices for b in slices if a[0] < b[0] < a[1] < b[1]]
    assert set(tracks) <= set(track_names(events))
    chain = collections.Counter(event["ph"] for event in events if event["name"] == "hold chain")
    assert chain["X"] + chain["b"] == 2 * 24 and chain["b"] == chain["e"] > 0


def test_trace_has_each_wait_inside_its_span():
    events = trace_events(span_recording())
    spans, waits = ([e for e in events if e.get("cat") == name] for name in ("span", "wait"))
    assert [span["name"] for span in spans] == [WAIT] * (HOT_ROUNDS + 1)
    for span, wait in zip(spans, waits, strict=True):
        assert span["tid"] == wait["tid"]
        assert span["ts"] <= wait["ts"] < wait["ts"] + wait["dur"] <= span["ts"] + span["dur"]


def test_trace_arrows_lead_from_holder_to_waiter():
    events = trace_events(plain_recording())
    names = track_names(events)
    tails, heads = ({event["id"]: event for event in events if event["ph"] == ph} for ph in "sf")
    assert len(tails) == HOT_ROUNDS + 1 and tails.keys() == heads.keys()
    for key, tail in tails.items():
        assert [names[end["pid"], end["tid"]] for end in (tail, heads[key])] == ["holder", "waiter"]
        assert tail["ts"] <= heads[key]["ts"]


def speedscope_profiles(browser, name, *arguments):
    """What speedscope's own export gives once it has opened the file: the time in each frame."""
    from selenium.webdriver.support.wait import WebDriverWait

    need("speedscope")
    page = Path(shutil.which("speedscope")).resolve().parents[1] / "dist/release/index.html"
    path = Path(export_file(name, *arguments))
    loader = path.with_suffix(".js")
    loader.write_text(f"speedscope.loadFileFromBase64('{name}', "
                      f"'{base64.b64encode(path.read_bytes()).decode()}')")
    browser.get("about:blank")
    browser.get(f"{page.as_uri()}#localProfilePath={loader}")
    WebDriverWait(browser, 60).until(lambda _: browser.title.endswith(" - speedscope"))
    saved = browser.execute_async_script("""
        URL.createObjectURL = (blob) => (blob.text().then(arguments[0]), "#");
        HTMLAnchorElement.prototype.click = () => {};
        [...document.querySelectorAll("div")].findLast((div) => div.textContent.endsWith("Export"))
            .click();""")
    assert not [line for line in browser.get_log("browser") if line["source"] == "console-api"
                and line["level"] in ("WARNING", "SEVERE")]
    saved = json.loads(saved)
    return add_up((saved["shared"]["frames"][event["frame"]]["name"].split(" {")[0],
                   event["at"] if event["type"] == "C" else -event["at"])
                  for profile in saved["profiles"] for event in profile["events"])


def test_speedscope_shows_the_totals():
    expected = waiting(plain_recording())
    with chromium() as browser:
        nanoseconds = speedscope_profiles(browser, "folded", plain_recording())
        assert nanoseconds[f"[{HOT}]"] == expected[HOT]
        microseconds = speedscope_profiles(browser, "trace", plain_recording())
        assert microseconds[f"wait {HOT}"] * 1000 == pytest.approx(expected[HOT], abs=1)
        assert f"wait {hostile_shown(HOT)}" in speedscope_profiles(browser, "trace",
                                                                   hostile_recording())


def test_dot_marks_the_cycle_alone():
    _, edges = graphviz(plain_recording())
    assert {ends for ends, edge in edges.items() if edge.get("class") == "error"} == INVERSION
    assert len(edges) > len(INVERSION)


def test_bgv_has_three_phases():
    properties, graphs = bgv_reader.read(export("bgv", plain_recording()))
    assert properties["wait_ns"] == sum(waiting(plain_recording()).values())
    assert list(graphs) == ["As observed", "By class", "Cycles and violations"]
    observed, by_class, cycles = map(bgv_edges, graphs.values())
    assert set(cycles) == INVERSION
    assert set(by_class) == INVERSION | {("chain", "chain")}
    assert len({taken for _, taken in observed if taken.startswith("chain at 0x")}) == 23


def test_dvm_logs_every_wait_over_the_threshold():
    rows = dvm_rows(plain_recording(), "--threshold", "1us")
    source = (Path(__file__).parents[1] / "programs/exports.c").read_text().splitlines()
    assert len(rows) == HOT_ROUNDS + 1
    for _, is_main, thread, _, file, line, owner_file, owner_line, percent in rows:
        assert (is_main, thread, percent) == ("0", "waiter", "100")
        assert (file, owner_file) == ("exports.c", "-")
        assert WAIT in source[int(line) - 3] and HOLD in source[int(owner_line) - 3]
    total_ms = sum(waiting(plain_recording()).values()) / 1e6
    assert 0 <= total_ms - sum(int(row[3]) for row in rows) < len(rows)
    assert len(dvm_rows(plain_recording(), "--threshold", "1us", "--top", "1")) == HOT_ROUNDS


@pytest.mark.parametrize("name", [*WAITING_IN, "dvm", "html"])
def test_one_recording_gives_one_output(name):
    options = name, plain_recording(), "--threshold", "100ms"
    assert export(*options) == export(*options)


def test_top_says_when_it_cannot_keep_the_timeline():
    done = lockbpf("report", "-f", "jfr", "--top", "1", plain_recording(), status=1,
                   env={**os.environ, "TMPDIR": "/nonexistent"})
    assert "/nonexistent" in done.stderr and "TMPDIR" in done.stderr and not done.stdout


@pytest.mark.parametrize("options", ["text", "text -v", "json", "events", "rules", "mono", "html",
                                     "folded", "folded --by holder", "trace", "dot", "dvm"])
def test_no_text_format_passes_on_a_control_character(options):
    name, *rest = options.split()
    text = export(name, hostile_recording(), *rest).decode()
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", text)
    assert not re.search(r"^(&lt;|',;)", text, re.M), "a name's line break was passed on"
    assert name in ("mono", "rules") or "31m" in text


def test_hostile_names_stay_text_in_folded_stacks():
    stack, _ = max(folded(hostile_recording()), key=lambda line: line[1])
    wait, hot = (hostile_shown(name).replace(";", "\\x3b") for name in (WAIT, HOT))
    assert stack[-3:] == ["waiter", wait, f"[{hot}]"]
    total = sum(waiting(hostile_recording()).values())
    assert f"all ({total:,} ns, 100%)" in flame_titles(hostile_recording())


def test_hostile_names_stay_text_in_graphs_and_profiles():
    hot, recording = hostile_shown(HOT), hostile_recording()
    for name in ("pprof", "trace", "dot", "bgv"):
        assert set(WAITING_IN[name](recording)) == {hot, "mild_lock"}, name
    assert hostile_shown(WAIT) in pprof("-top", recording)
    assert "</script><u>,;\"" in track_names(trace_events(recording)).values()


def test_hostile_names_stay_text_in_jfr():
    printed = run("jfr", "print", export_file("jfr", hostile_recording()))
    assert "\x1b" not in printed and printed.count(HOSTILE_SHOWN) >= HOT_ROUNDS
    assert printed.count("previousOwner = \"</script><u>,;\"\"") == HOT_ROUNDS + 1


def test_hostile_names_keep_dvm_at_nine_fields():
    rows = dvm_rows(hostile_recording(), "--threshold", "1us")
    assert [len(row) for row in rows] == [9] * (HOT_ROUNDS + 1)
    assert rows[0][2] == "\\x1b[31m\\xff\\x0a'\\x2c;\\&lt;"
    assert rows[0][4] == "<u>\\x2c;\\x1b\\xff\"c"
