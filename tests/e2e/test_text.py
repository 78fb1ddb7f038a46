"""What the text, json, events and mono reports say about real programs."""

import re

import pytest

from harness import ROOT, build, lock_named, lockbpf, report
from terminal import on_terminal, uncoloured

SHOP = ROOT / "docs" / "example" / "shop.c"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "shop"
    lockbpf("-o", path, "--", build(SHOP), 1, status=3)
    return path


def text_of(*arguments):
    return lockbpf(*arguments, status=(0, 3)).stdout


def check(text, *patterns):
    """The patterns match at the starts of lines, in this order."""
    position = 0
    for pattern in patterns:
        match = re.compile("^" + pattern, re.M).search(text, position)
        assert match, f"no {pattern!r} after offset {position} of:\n{text}"
        position = match.end()


def shop_line(function, call):
    source = SHOP.read_text()
    offset = source.index(call, re.search(rf"^static .*\b{function}\(", source, re.M).start())
    return rf"{function} +shop\.c:{source.count(chr(10), 0, offset) + 1}\b"


def test_first_screen(shop):
    text = text_of("report", shop)
    check(text, r"shop \(pid \d+\), [\d.]+ s, 8 threads\. All sleeping waits seen; "
                r"lock calls probed 100% of the time\. No events lost\.$",
          "ERROR  possible deadlock: ", "Threads waited ",
          r"LOCK +WAIT +SHARE +WAITS +P99 +MAX +HOLD AVG\ncache\.lock ",
          r"cache\.lock: \d+% of the waiting was caused by\n  "
          + shop_line("cache_refill", "pthread_mutex_lock") + r"  <  handle_order",
          r"    .*asleep in clock_nanosleep for \d+%", "    sleeping at  disk_read",
          r"  while these waited\n(.*s  cache_refill.*\n)?.*s  cache_lookup")
    check(text, r"  auditor-1 +holds +audit_lock +" + shop_line("audit_flush", "pthread_mutex_lock")
          + " +and takes +accounts_lock +" + shop_line("balance", "pthread_mutex_lock"))
    assert "mailer" not in text and "start_thread" not in text and "\x1b" not in text


def test_verbose_has_every_lock_and_whole_stacks(shop):
    text = text_of("report", "-v", shop)
    assert all(re.search(f"^{re.escape(lock['name'])} ", text, re.M)
               for lock in report(shop)["locks"])
    check(text, r" +balance +shop\.c.*\n +audit_flush .*\n +auditor ")


@pytest.mark.parametrize("columns", [40, 80])
def test_terminal_gets_colour_and_lines_that_fit(shop, columns):
    _, coloured = on_terminal("report", shop, columns=columns)
    _, plain = on_terminal("report", shop, columns=columns, NO_COLOR="1")
    assert "\x1b[1;31mERROR" in coloured and uncoloured(coloured) == plain
    assert max(map(len, plain.splitlines())) <= columns
    assert re.search(shop_line("balance", "pthread_mutex_lock"), plain)


def test_filters_are_stated_and_shares_stay_true(shop):
    check(text_of("report", shop, "--lock", "audit*", "--to", "500ms"),
          r"Narrowed to lock audit\*, the time up to 500 ms\.$")
    check(text_of("report", shop, "--lock", "typo"),
          r"Narrowed to lock typo\. Nothing in the trace matches that\.\n\Z")
    row = re.compile(r"^cache\.lock +\S+ \S+ +(\S+)", re.M)
    top = text_of("report", shop, "--top", "1")
    assert row.search(top)[1] == row.search(text_of("report", shop))[1]
    assert "\noutbox_lock" not in top


def test_chain_is_followed_to_its_root():
    check(text_of("--", build("screens.c"), "chain"),
          r"front_lock: .* caused by\n  take_front_then_back ", r"    waiting for back_lock for",
          r"    back_lock was held by  chain ", r"      asleep in clock_nanosleep")


def test_locks_that_nobody_waited_for():
    check(text_of("--", build("screens.c"), "quiet"),
          r"No findings, with lock calls probed 100% of the time\.",
          r"No thread waited for a lock\.", r"front_lock .* 1,234$")


def test_hung_process_leads_with_its_open_wait(spawn):
    target = spawn(build("screens.c"), "stalled", "attached")
    check(text_of("-p", target.pid, "-d", "3"), r"1 thread still waiting:",
          rf"  waiter \(tid \d+\) .* front_lock +take_front +screens \(tid {target.pid}\)",
          rf"  The owner screens \(tid {target.pid}\) was last seen asleep at",
          r" +stalled +screens",
          "No findings", "  No lock call was seen")


def test_deadlock_is_told_once():
    text = text_of("--", build("screens.c"), "deadlock")
    check(text, "ERROR  deadlock: ", r"  forward \(tid \d+\) holds front_lock at",
          "  and waits for back_lock at", "  3 more threads stuck behind it:",
          r"    behind \(tid \d+\) and 2 more, for front_lock at  take_front")
    assert "still waiting" not in text and "caused by" not in text


def test_each_process_gets_its_own_part():
    screens = build("screens.c")
    check(text_of("--", "sh", "-c", f"{screens} slow; {screens} chain; true"), "3 processes, ",
          r"screens \(pid \d+\), .*\nLOCK.*\nfront_lock", r"screens \(pid \d+\), .*\nLOCK.*\nfront")


def test_merged_report_names_each_locks_program(shop, tmp_path):
    lockbpf("-o", tmp_path / "other", "--", build("screens.c"), "slow")
    text = text_of("report", shop, tmp_path / "other")
    check(text, "LOCK +PROGRAM +", r"cache\.lock +shop ")
    check(text, "front_lock +screens ")
    assert "PROGRAM" not in text_of("report", shop, shop)
    assert lock_named(report(shop, tmp_path / "other"), "front_lock")["program"] == "screens"


def test_cxx_callers_leave_out_the_librarys_frames():
    program = build("tasks.cc")
    text = text_of("--", program)
    check(text, r"ERROR  deadlock: (\S+) -> another \1$", r"  and waits for another \S+ at",
          r" +transfer +tasks\.cc", r" +submit\(\)::\S+ +tasks\.cc")
    assert "std::" not in text and "libstdc++" not in text
    assert "std::" in text_of("-v", "--", program)


def test_a_name_from_the_report_works_as_a_filter(tmp_path):
    lockbpf("-o", tmp_path / "run", "--", build("tasks.cc"), status=3)
    [name] = re.findall(r"^\S*guard\b", text_of("report", "-v", tmp_path / "run"), re.M)
    assert name == "announce()::guard"
    assert [lock["name"] for lock in report(tmp_path / "run", "--lock", name)["locks"]] == [name]


def test_spans_show_the_waiting_inside_them(tmp_path):
    (tmp_path / "config").write_text("spans: [clerk]\n")
    check(text_of("-c", tmp_path / "config", "--", build(SHOP), 1),
          "SPAN +CALLS +TIME ", r"clerk +4 .* cache\.lock \d+%")


def test_shop_hangs_on_request():
    check(text_of("--", build(SHOP), "--hang", 30), r"ERROR  deadlock: a\w+_lock -> a\w+_lock -> ")


def test_lines_quoted_in_the_docs_are_still_in_their_functions():
    source = SHOP.read_text().splitlines()
    quoted = re.findall(r"(\w+) +shop\.c:(\d+)", (ROOT / "docs" / "diagnoses.md").read_text())
    assert quoted
    for function, line in quoted:
        heads = [text for text in source[:int(line)] if text.startswith(("static ", "}"))]
        assert f"{function}(" in heads[-1], (function, line)


def test_stripped_program_gets_addresses_and_the_remedy():
    check(text_of("--", build("screens.c", "-s"), "slow"), r"  screens\+0x[0-9a-f]+",
          "  screens is stripped.*--debug-dir")


def test_json_has_its_fixed_fields_and_all_are_documented(shop):
    result = report(shop)
    assert result["schema"] == 1
    assert {"events", "lost_events", "probed_fraction", "complete"} <= set(
        result["coverage"]["processes"][0])
    assert set(result["contention"][0]["waiter"][0]) == {
        "function", "file", "line", "module", "offset", "type"}
    for lock in result["locks"]:
        assert lock["wait_ns"] == sum(row["wait_ns"] for row in result["contention"]
                                      if row["lock"] == lock["name"])
    written = text_of("report", "-f", "json", shop) + text_of("diff", "-f", "json", shop, shop)
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "json.md").read_text()))
    assert set(re.findall(r'"(\w+)":', written)) <= documented


def test_events_are_all_there_and_can_be_filtered(shop):
    def events(*options):
        return re.findall(r"^\d.*", text_of("report", "-f", "events", shop, *options), re.M)

    def acquired(*options):
        return {line.split("name=")[1] for line in events(*options) if " acquire " in line}

    result = report(shop)
    assert len([line for line in events() if " acquire " in line and "cache.lock" in line]) == (
        result["locks"][0]["acquisitions"])
    assert acquired("--lock", "a*") == acquired("--thread", "auditor*") == {
        "accounts_lock", "audit_lock"}
    assert acquired("--top", "1") == {"cache.lock"}
    check(text_of("report", "-f", "events", shop), r".* acquire mutex 0x.*name=audit_lock\n\t"
          + shop_line("audit_add", "pthread_mutex_lock"))


def test_hostile_names_stay_text(tmp_path):
    program, run, config = build("hostile_names.c", "-g0"), tmp_path / "run", tmp_path / "config"
    lockbpf("-o", tmp_path / "ordered", "--", program)
    lockbpf("-o", run, "--", program, "inverted", status=3)
    config.write_bytes(lockbpf("report", "-f", "rules", tmp_path / "ordered", text=False).stdout)
    lockbpf("report", "-c", config, "--fail-on", "warning", tmp_path / "ordered")
    commands = [["report", run, "-c", config, "-f", name]
                for name in ("text", "json", "events", "mono", "rules")]
    for command in [*commands, ["report", "-v", run], ["diff", tmp_path / "ordered", run]]:
        text = lockbpf(*command, status=3, text=False).stdout.decode("utf-8")
        assert "first</script>" in text, command
        assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", text), command
    [step, _] = report(run)["findings"][0]["steps"]
    assert step["thread"] == "\"\n\x1b[2J\ufffd%s\r"
