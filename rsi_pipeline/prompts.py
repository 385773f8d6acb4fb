"""A prompt as text: its placeholders, and how an edit changes it."""

import difflib
import re
from collections import Counter

from rsi_pipeline.text import digest

# `{name}`, `{my key}` and `{{ name }}`, but not the braces of JSON such as `{"a": 1}`.
PLACEHOLDER = re.compile(r"\{\{\s*([^\W\d][\w .-]*?)\s*\}\}|\{([^\W\d][\w .-]*)\}")


def placeholders(prompt: str) -> Counter[str]:
    return Counter(match[0] for match in PLACEHOLDER.finditer(prompt))


def version_of(prompt: str) -> str:
    return digest(prompt, length=12)


def with_rule(prompt: str, rule: str) -> str:
    """Adds a line to the instructions, which end before the first paragraph with a placeholder."""
    newline = "\r\n" if "\r\n" in prompt else "\n"
    first = PLACEHOLDER.search(prompt)
    end = prompt.rfind(newline * 2, 0, first.start()) if first else -1
    head = (prompt[:end] if end > 0 else prompt).rstrip("\r\n")
    gap = newline if head.rpartition("\n")[2].startswith("- ") else newline * 2
    return f"{head}{gap}- {rule}{prompt[len(head) :]}"


def diff(before: str, after: str, path: str = "prompt.md") -> str:
    """A unified diff that `git apply` takes."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    lines = difflib.unified_diff(old, new, f"a/{path}", f"b/{path}")
    return "".join(x if x.endswith("\n") else f"{x}\n\\ No newline at end of file\n" for x in lines)
