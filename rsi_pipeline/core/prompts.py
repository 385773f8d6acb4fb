"""A prompt as text: its placeholders, and how an edit changes it."""

import difflib
import re
from collections import Counter
from collections.abc import Mapping

from rsi_pipeline._util.text import digest
from rsi_pipeline.core.records import Candidate
from rsi_pipeline.core.template_syntax import PLACEHOLDER, end_of_instructions

UNKNOWN = "unknown"  # the version of a trace that names neither its prompt nor a label
HEADER = re.compile(r"(?:\A|\n)<!-- component: (\w+) -->\n")


def joined(prompts: Mapping[str, str]) -> str:
    """An agent's prompts as one text, so that together they have one version and baseline."""
    return "\n".join(f"<!-- component: {name} -->\n{prompts[name]}" for name in sorted(prompts))


def parted(prompt: str) -> dict[str, str]:
    """The prompts by component. An agent with a single prompt has it under an empty name."""
    if not HEADER.match(prompt):
        return {"": prompt}
    _, *pieces = HEADER.split(prompt)
    return dict(zip(pieces[::2], pieces[1::2], strict=True))


def within(prompt: str, component: str) -> str:
    return parted(prompt).get(component, prompt)


def with_component(prompt: str, component: str, text: str) -> str:
    return joined(parted(prompt) | {component: text}) if component else text


def alone(candidate: Candidate) -> Candidate:
    """The candidate, narrowed to the prompt of the component that it edits."""
    before, after = (within(t, candidate.component) for t in (candidate.baseline, candidate.prompt))
    return candidate.but(baseline=before, prompt=after)


def placeholders(prompt: str) -> Counter[str]:
    return Counter(match[0] for match in PLACEHOLDER.finditer(prompt))


def version_of(prompt: str) -> str:
    """Ignores outer whitespace and line endings, which a logger may change."""
    return digest(prompt.strip().replace("\r\n", "\n"), length=12)


def with_rule(prompt: str, rule: str) -> str:
    newline = "\r\n" if "\r\n" in prompt else "\n"
    head = prompt[: end_of_instructions(prompt, newline)].rstrip("\r\n")
    gap = newline if head.rpartition("\n")[2].startswith("- ") else newline * 2
    return f"{head}{gap}- {rule}{prompt[len(head) :]}"


def rules_in(prompt: str) -> list[str]:
    return re.findall(r"(?m)^- (.*?)\r?$", prompt)


def added_lines(before: str, after: str) -> list[str]:
    """The lines that only `after` has, without their bullets."""
    old, new = ({x.strip().removeprefix("- ") for x in t.splitlines()} for t in (before, after))
    return sorted(new - old - {""})


def diff_of(candidate: Candidate) -> str:
    edit = alone(candidate)
    described = (diff(f"{r.old}\n", f"{r.new}\n", f"tools/{r.place}") for r in edit.rewordings)
    return diff(edit.baseline, edit.prompt, edit.component or edit.file) + "".join(described)


def diff(before: str, after: str, path: str) -> str:
    """A unified diff that `git apply` takes."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    lines = difflib.unified_diff(old, new, f"a/{path}", f"b/{path}")
    return "".join(x if x.endswith("\n") else f"{x}\n\\ No newline at end of file\n" for x in lines)
