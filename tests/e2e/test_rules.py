"""-f rules: a run passes under the config inferred from it, and a new order fails."""

import pytest

from harness import build, lockbpf, trace


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "locks.yaml"
    path.write_text(lockbpf("-f", "rules", "--", build("rules.c")).stdout)
    return path


def test_config_says_what_the_run_did(config):
    text = config.read_text()
    for line in ["{name: 'outer', variable: 'outer', level: 0}",
                 "{name: 'alone', variable: 'alone'}",
                 "{name: 'reentrant', variable: 'reentrant', level: 0, global: true}",
                 "{acquire: 'account_new', holding: 'account_new'}  # two of one class",
                 "{acquire: 'second_hand', holding: 'first_hand'}  # released out of order",
                 "{acquire: 'left', holding: 'right'}  # against the levels"]:
        assert f"\n  - {line}" in text
    assert text.count("acquire:") == 3 and "dl_load" not in text


def test_another_run_passes_with_no_unused_entry(config):
    result = trace("-c", config, "--fail-on", "warning", "--", build("rules.c"), status=0)
    assert not [note for note in result["notes"] if config.name in note]


@pytest.mark.parametrize("mistake, held, taken", [("inverted", "inner", "outer"),
                                                  ("heap", "account_new", "outer"),
                                                  ("under-leaf", "alone", "inner")])
def test_new_order_fails(config, mistake, held, taken):
    [finding] = trace("-c", config, "--", build("rules.c"), mistake, status=3)["findings"]
    [step] = finding["steps"]
    assert (finding["kind"], step["holds"], step["wants"]) == ("hierarchy", held, taken)


def test_inversion_that_can_deadlock_is_not_allowed(tmp_path):
    recording, config = tmp_path / "run", tmp_path / "locks.yaml"
    lockbpf("-o", recording, "--", build("rules.c"), "both-orders")
    config.write_text(lockbpf("report", "-f", "rules", recording).stdout)
    assert "NOT ALLOWED" in config.read_text()
    assert "hierarchy violation" in lockbpf("report", "-c", config, recording, status=3).stdout
