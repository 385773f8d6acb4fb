"""Fills a prompt template from a trace's input, or says why it cannot be done as in production."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from rsi_pipeline._util.errors import CallFailed
from rsi_pipeline._util.text import as_data, as_text, one_line, pick
from rsi_pipeline.core.edits import edited
from rsi_pipeline.core.prompts import rules_in
from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.template_syntax import (
    EXPRESSION,
    FRONT_MATTER,
    JINJA_LOGIC,
    NAME,
    OTHER_LOGIC,
    PLACEHOLDER,
    is_format_string,
)

MOST_UNFILLED = 0.05  # the share of traces that may be skipped because they cannot fill it
# {price:.2f}, {items[0]}, %(name)s and $name: each is code only where the input has that name.
UNSUPPORTED = re.compile(r"\{(\w+)(?:[!\[]|:\S)[^{}]*\}|%\((\w+)\)[sdr]|\$(\w+)")
HAS_FRONT_MATTER = "its front matter holds settings that only your own code can apply"
_JINJA = ImmutableSandboxedEnvironment(undefined=jinja2.StrictUndefined)


class Filled(NamedTuple):
    text: str
    takes_input: bool


def why_not_rendered(traces: Iterable[Trace], render: Callable[[Trace], object]) -> str | None:
    """Why the traces cannot fill the prompt, for an agent with no runner. Reads them once."""
    faults: Counter[str] = Counter()
    total = 0
    for trace in traces:
        total += 1
        try:
            render(trace)
        except CallFailed as error:
            faults[str(error)] += 1
    if faults.total() <= MOST_UNFILLED * total:
        return None
    return (
        f"On {faults.total():,} of {total:,} traces, the prompt cannot be sent as production sends "
        f"it: {faults.most_common(1)[0][0]}. Log each value in the trace's input, or set `runner` "
        "to your own code, which fills the template. "
        "If it is plain text, write it without braces."
    )


def values_in(template: str, logged: str) -> dict[str, str]:
    """The values that turn the template into the logged prompt. Empty if there are none."""
    if not (logged and PLACEHOLDER.search(template)):
        return {}
    template, logged = (text.replace("\r\n", "\n").strip() for text in (template, logged))
    for rule in rules_in(template):  # the trace may be older than a merged edit
        if rule not in logged and not PLACEHOLDER.search(rule):
            template = edited(template, "", rule)
    names, (opening, *fixed) = _cut(template)
    if not logged.startswith(opening):
        return {}
    values, at = dict[str, str](), len(opening)
    for number, (name, after) in enumerate(zip(names, fixed, strict=True), 1):
        end = logged.find(after, at) if number < len(names) else len(logged.removesuffix(after))
        is_found = end >= at and logged.startswith(after, end)
        if not is_found or values.setdefault(name, logged[at:end]) != logged[at:end]:
            return {}
        at = end + len(after)
    # Some agents log the template without filling it.
    return {} if all(PLACEHOLDER.fullmatch(x.lstrip("$")) for x in values.values()) else values


@lru_cache(maxsize=64)
def _cut(template: str) -> tuple[list[str], list[str]]:
    """The names of its placeholders, and the text around them as it is sent."""
    names, fixed, escapes = [], [""], is_format_string(template)
    for number, piece in enumerate(re.split(f"({_syntax(template)})", template)):
        found = PLACEHOLDER.fullmatch(piece.removeprefix("$")) if number % 2 else None
        if found and not (escapes and found[1]):
            names.append(found[1] or found[2])
            fixed.append("")
        else:
            fixed[-1] += piece.replace("{{", "{").replace("}}", "}") if escapes else piece
    return names, fixed


def _syntax(prompt: str) -> str:
    """The pattern of the placeholders. It includes a `$` only if every placeholder has one."""
    each = {found[0] for found in PLACEHOLDER.finditer(prompt)}
    dollar = r"\$" * all(prompt.count(one) == prompt.count(f"${one}") for one in each)
    return rf"{dollar}(?:\{{\{{\s*{NAME}?\s*\}}\}}|\{{{NAME}\}})|\{{\{{|\}}\}}"


def fill(prompt: str, trace: Trace, logged: Mapping[str, str]) -> Filled:
    """Raises CallFailed, and never gives a text that is half filled."""
    if not is_format_string(prompt):
        if found := OTHER_LOGIC.search(prompt):
            raise CallFailed(f"{one_line(found[0], 40)} is logic of a language other than Jinja")
        expressions = (x for x in EXPRESSION.findall(prompt) if not re.match(r'\{\{\s*".*?":', x))
        if JINJA_LOGIC.search(prompt) or not all(map(PLACEHOLDER.fullmatch, expressions)):
            return _fill_jinja(prompt, trace)
    return _fill_placeholders(prompt, trace, logged)


def _value(name: str, trace: Trace) -> str | None:
    outer, _, last = name.rpartition(".")
    holder = as_data(pick(trace.input, outer))
    value = pick(trace.input, name)
    if value is not None or (isinstance(holder, dict) and last in holder):
        return as_text(value)
    return as_text(trace.input) if name == "input" else None


def _fill_placeholders(prompt: str, trace: Trace, logged: Mapping[str, str]) -> Filled:
    for found in UNSUPPORTED.finditer(prompt):
        if pick(trace.input, found[1] or found[2] or found[3]) is not None:
            form = one_line(found[0], 40)
            raise CallFailed(f"{form} is a form of placeholder that is not filled")
    names = {m[0]: m[1] or m[2] for m in PLACEHOLDER.finditer(prompt)}
    given = {each: _value(name, trace) for each, name in names.items()}
    values = {k: logged.get(names[k]) if value is None else value for k, value in given.items()}
    takes_input = set(given.values()) != {None} or as_text(trace.input) in values.values()
    if not any(value is not None for value in values.values()):
        # Braces that production's own system prompt has too are text, not placeholders.
        if all(placeholder in (trace.prompt or "") for placeholder in values):
            return Filled(prompt, takes_input=False)
    elif FRONT_MATTER.match(prompt):
        raise CallFailed(HAS_FRONT_MATTER)
    escapes = is_format_string(prompt)

    def filled(found: re.Match[str]) -> str:
        if (value := values.get(found[0].removeprefix("$"))) is not None:
            return value
        if found[0] in ("{{", "}}") or (escapes and found[0].startswith("{{")):
            return found[0].replace("{{", "{").replace("}}", "}") if escapes else found[0]
        raise CallFailed(f"the input does not fill {found[0]}")

    return Filled(re.sub(_syntax(prompt), filled, prompt), takes_input)


def _fill_jinja(prompt: str, trace: Trace) -> Filled:
    if FRONT_MATTER.match(prompt):
        raise CallFailed(HAS_FRONT_MATTER)
    data = as_data(trace.input)
    values: dict[str, Any] = {"input": trace.input} | (data if isinstance(data, dict) else {})
    try:
        template, prints_input = _compiled(prompt)
        return Filled(template.render(values), prints_input)
    except jinja2.TemplateError as error:
        raise CallFailed(f"Jinja says: {one_line(str(error), 120)}") from error
    except Exception as error:  # its message might hold a user's value
        raise CallFailed(f"Jinja fails with {type(error).__name__}") from error


@lru_cache(maxsize=64)
def _compiled(prompt: str) -> tuple[jinja2.Template, bool]:
    """The template, and whether it prints any of the input or only branches on it."""
    tree = _JINJA.parse(prompt)
    if any(meta.find_referenced_templates(tree)):
        raise jinja2.TemplateError("it includes another template")
    prints = any(output.find(nodes.Name) for output in tree.find_all(nodes.Output))
    return _JINJA.from_string(prompt), prints
