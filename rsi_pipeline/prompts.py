"""A prompt as text: its placeholders, and how an edit changes it."""

import difflib
import re
from collections import Counter

from rsi_pipeline.records import Candidate
from rsi_pipeline.text import digest

UNKNOWN = "unknown"  # the version of a trace that names neither its prompt nor a label
# `{name}`, `{my key}` and `{{ name }}`, but not the braces of JSON such as `{"a": 1}`.
PLACEHOLDER = re.compile(r"\{\{\s*([^\W\d][\w .-]*?)\s*\}\}|\{([^\W\d][\w .-]*)\}")


def placeholders(prompt: str) -> Counter[str]:
    return Counter(match[0] for match in PLACEHOLDER.finditer(prompt))


def version_of(prompt: str) -> str:
    """A logger may trim a prompt, or change its line endings."""
    return digest(prompt.strip().replace("\r\n", "\n"), length=12)


def with_rule(prompt: str, rule: str) -> str:
    """Adds a line to the instructions, which end before the first paragraph with a placeholder."""
    newline = "\r\n" if "\r\n" in prompt else "\n"
    first = PLACEHOLDER.search(prompt)
    end = prompt.rfind(newline * 2, 0, first.start()) if first else -1
    head = (prompt[:end] if end > 0 else prompt).rstrip("\r\n")
    gap = newline if head.rpartition("\n")[2].startswith("- ") else newline * 2
    return f"{head}{gap}- {rule}{prompt[len(head) :]}"


def rules_in(prompt: str) -> list[str]:
    return re.findall(r"(?m)^- (.*?)\r?$", prompt)


def edited(prompt: str, text: str, replaces: str = "") -> str:
    """Adds a rule, or rewords the one that it replaces, or with no text deletes that."""
    if not replaces:
        return with_rule(prompt, text)
    line = rf"- {re.escape(replaces)}(?=\r?$)"
    if text:
        return re.sub(f"(?m)^{line}", lambda _: f"- {text}", prompt, count=1)
    # A rule that is a paragraph of its own takes its blank line with it.
    alone = rf"(?:\r?\n){{2}}{line}(?!\r?\n[^\r\n])"
    return re.sub(rf"(?m){alone}|\r?\n{line}|\A{line}\r?\n?", "", prompt, count=1)


def without_edits(prompt: str, candidate: Candidate) -> str | None:
    """The prompt with a candidate's edits taken back, or None if a person has changed them."""
    if prompt == candidate.prompt:
        return candidate.baseline
    for rule in reversed(candidate.rules):
        if rule.text and rule.text not in rules_in(prompt):
            return None
        prompt = edited(prompt, rule.replaces, rule.text)
    return prompt


def diff_of(candidate: Candidate) -> str:
    return diff(candidate.baseline, candidate.prompt, candidate.file)


def diff(before: str, after: str, path: str) -> str:
    """A unified diff that `git apply` takes."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    lines = difflib.unified_diff(old, new, f"a/{path}", f"b/{path}")
    return "".join(x if x.endswith("\n") else f"{x}\n\\ No newline at end of file\n" for x in lines)
