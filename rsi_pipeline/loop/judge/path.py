"""How the agent got there: rules for its tool calls, and limits on what it spends.

A note's first sentence says what kind of fault it is, and the rest is about this trace.
"""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from rsi_pipeline._util.text import as_text, digest, one_line, pick, strings
from rsi_pipeline.core.records import Step, Trace
from rsi_pipeline.core.workspace import changes, files_after, files_in
from rsi_pipeline.loop.judge.checks import Finding
from rsi_pipeline.loop.judge.rules import Call, Calls, Limits


def has_failed(call: Step, pattern: str | None) -> bool:
    return bool(call.error or (pattern and re.search(pattern, as_text(call.result))))


def grade_calls(rules: Calls, trace: Trace) -> Finding:
    faults = list(dict.fromkeys(_broken(rules, trace)))
    return (0, one_line(" ".join(faults), 600)) if faults else (1, "The calls keep every rule.")


def grade_limits(limits: Limits, trace: Trace) -> Finding:
    calls = [digest(call.name, call.arguments) for call in trace.tool_calls]
    spent = {
        "tokens": trace.tokens,
        "turns": sum(step.kind in ("tool", "assistant") for step in trace.steps) + 1,
        "repeats": len(calls) - len(set(calls)),
    }
    most = limits.model_dump(exclude_none=True)
    told = {
        unit: f"{unit.capitalize()}: {n:,}, of {most[unit]:,} allowed."
        for unit, n in spent.items()
        if unit in most and n is not None
    }
    if over := [unit for unit in told if spent[unit] > most[unit]]:
        figures = " ".join(told[unit] for unit in over)
        return 0, f"It is over its limit on {' and '.join(over)}. {figures}"
    if told.keys() != most.keys():
        return None, "The trace has no token count."
    return 1, " ".join(told.values())


def _broken(rules: Calls, trace: Trace) -> Iterator[str]:
    calls = trace.tool_calls
    for rule in rules.forbidden:
        how = f" with an argument that matches {rule.matches}" if rule.matches else ""
        yield from (f"It called {c.name}{how}, which is forbidden." for c in calls if _is(rule, c))
    allowed: set[str] = set()
    if scope := rules.scope:
        allowed = set(map(posixpath.normpath, strings(pick(trace.input, scope.input))))
        for call in (c for c in calls if any(fnmatchcase(c.name, name) for name in scope.tools)):
            if outside := sorted(_values(call, scope.argument) - allowed):
                yield f"It called {call.name} outside its scope. That was on {', '.join(outside)}."
    if rules.may_change != "anything":
        changed = set(
            map(posixpath.normpath, changes(files_in(trace.input) or {}, files_after(trace)))
        )
        if outside := sorted(changed - allowed if rules.may_change == "scope" else changed):
            yield f"It changed a file that it must leave alone. That was {', '.join(outside)}."
    for order in rules.order:
        seen: set[str] = set()
        for call in calls:
            about = _values(call, order.same) if order.same else {""}
            if fnmatchcase(call.name, order.then) and about - seen:
                yield f"It called {call.name} with no {order.first} before it."
            if fnmatchcase(call.name, order.first) and not has_failed(call, rules.failed):
                seen |= about
    for rule in rules.required:
        if all(has_failed(call, rules.failed) for call in calls if _is(rule, call)):
            yield f"It made no successful call of {rule.name}."


def _is(rule: Call, call: Step) -> bool:
    found = not rule.matches or any(re.search(rule.matches, s) for s in strings(call.arguments))
    return found and fnmatchcase(call.name, rule.name)


def _values(call: Step, argument: str) -> set[str]:
    """`./a.md` is `a.md`. A call that leaves the argument out is not known to be in order."""
    return set(map(posixpath.normpath, strings(pick(call.arguments, argument)))) or {"(nothing)"}
