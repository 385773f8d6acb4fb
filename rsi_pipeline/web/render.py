"""HTML from templates. Everything is escaped, unless this module made it."""

import re
from typing import Any
from urllib.parse import quote

import jinja2
from markdown_it import MarkdownIt
from markupsafe import Markup

from rsi_pipeline._util.text import as_text
from rsi_pipeline.core import markdown
from rsi_pipeline.core.records import Step, Trace
from rsi_pipeline.core.turns import Turns, has_turns

AROUND_QUOTATION = 2000  # characters of a long text that are shown on each side
DEEPEST = 12


def render(template: str, **values: Any) -> str:
    return _templates.get_template(f"{template}.html").render(**values)


def shared(template: str, **values: Any) -> Markup:
    """Renders one of the Markdown reports that the terminal and Dagster also show."""
    return from_markdown(markdown.render(template, **values))


def from_markdown(text: str) -> Markup:
    return Markup(_markdown.render(text))


def readable(value: Any, depth: int = 0) -> str:
    """JSON as an outline, with its text as it was written."""
    if not (isinstance(value, dict | list) and value) or depth > DEEPEST:
        return as_text(value)
    items = value.items() if isinstance(value, dict) else (("", item) for item in value)
    lines = []
    for key, item in items:
        nested = key and isinstance(item, dict | list) and item
        head = "- " if isinstance(value, list) else f"{key}:{chr(10) if nested else ' '}"
        lines.append((head + readable(item, depth + 1)).replace("\n", "\n  "))
    return "\n".join(lines)


def marked(value: Any, quotation: str = "") -> Markup:
    """The text around the quotation, with that highlighted. Case and punctuation may differ."""
    text, wanted = readable(value), re.findall(r"[^\W_]+", quotation)
    pattern = r"(?<![^\W_])" + r"[\W_]+".join(wanted) + r"(?![^\W_])"
    found = re.search(pattern, text, re.IGNORECASE) if wanted else None
    start, end = found.span() if found else (0, 0)
    first, last = max(start - AROUND_QUOTATION, 0), end + AROUND_QUOTATION
    before = "… " * bool(first) + text[first:start]
    after = text[end:last] + " …" * (last < len(text))
    return before + (Markup("<mark>{}</mark>").format(found[0]) if found else Markup()) + after


def talk(trace: Trace) -> list[tuple[int | None, Step]]:
    """A trace's steps from the start, each with its turn. Empty unless it is a conversation."""
    opening = [(None, step) for step in (*trace.history, Step(kind="user", result=trace.input))]
    if trace.turn:
        return [*opening, *((None, step) for step in trace.steps)]
    is_chat = has_turns(trace) or trace.is_conversation or (trace.history and not trace.parts)
    return [*opening, *Turns(trace).numbered()] if is_chat else []


def _coloured_diff(text: str, *_: str) -> str:
    tags = {"+": Markup("<ins>{}</ins>"), "-": Markup("<del>{}</del>")}
    return "\n".join(tags.get(line[:1], Markup("{}")).format(line) for line in text.split("\n"))


_markdown = MarkdownIt("commonmark", {"html": False, "highlight": _coloured_diff}).enable("table")
_markdown.disable(["link", "image", "autolink"])
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("rsi_pipeline.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= markdown.NUMBERS | {
    "readable": readable,
    "marked": marked,
    "markdown": from_markdown,
    "svg": lambda picture: "data:image/svg+xml," + quote(picture, safe=" /:=,;()'"),
}
_templates.globals |= {"shared": shared, "talk": talk}
