"""Builds the programs that are tables of scenarios, and reads the findings of their reports."""

from harness import build, functions


def program(source):
    """With a frame for every function: none is inlined, merged, cloned or tail-called."""
    return build(source, "-O1", "-fno-inline")


def verdicts(result):
    """Each finding as "severity kind reason", most severe first."""
    return [" ".join(filter(None, (finding["severity"], finding["kind"], finding["reason"])))
            for finding in result["findings"]]


def evidence(finding):
    """Each step as (holds, the function that took it, wants, the function that wants it)."""
    def site(stack):
        return (functions(stack) or [None])[0]

    return [(step["holds"], site(step["held_at"]), step["wants"], site(step["wanted_at"]))
            for step in finding["steps"]]
