"""What a browser saw, as lines of evidence. A live page and a saved trace both come through here.

A page is a tree as Playwright saves it: text, or `[TAG, attributes, *children]`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from rsi_pipeline.core.failures import Evidence

SLOW_SECONDS, UNANSWERED_SECONDS = 2, 0.5
MOST_OPTIONS, MOST_NODES, MOST_SCREENSHOTS = 25, 50_000, 3
VALUE = "__playwright_value_"
UNSEEN = {"SCRIPT", "STYLE", "NOSCRIPT", "TEMPLATE", "SVG", "META", "LINK", "BASE"}
INLINE = {"A", "B", "I", "U", "EM", "STRONG", "SPAN", "SMALL", "CODE", "SUB", "SUP", "LABEL"}
HIDING = re.compile(r"display:\s*none|visibility:\s*hidden")
DECORATION = {"image", "font", "media", "ping"}  # these fail on healthy pages too
NOT_TYPED = {"checkbox", "radio", "submit", "button", "reset", "hidden", "image"}


@dataclass
class Request:
    method: str
    url: str
    kind: str
    seconds: float
    status: int | None = None
    error: str = ""


@dataclass
class Seen:
    url: str = ""
    tree: Any = None
    requests: list[Request] = field(default_factory=list)
    console: list[tuple[str, str]] = field(default_factory=list)  # (level, text)
    screenshots: list[str] = field(default_factory=list)
    typed: set[str] = field(default_factory=set)

    @property
    def site(self) -> str:
        return (urlsplit(self.url).hostname or "")[:300]

    @property
    def private(self) -> set[str]:
        fields = (_attributes(node) for node in _nodes(self.tree))
        return self.typed | {str(f[VALUE]) for f in fields if VALUE in f and _takes_text(f)}

    def evidence(self) -> "Evidence":
        from rsi_pipeline.core.failures import Evidence  # a run that succeeds needs no pydantic

        # The console repeats each failed request.
        said = [(k, text) for k, text in self.console if not text.startswith("Failed to load res")]
        return Evidence(
            url=self.url,
            network=list(filter(None, map(self._line, self.requests))),
            console=[f"{k}: {text}" for k, text in said if k in ("uncaught", "error")],
            page=outline(self.tree) if self.tree else ["(The page cannot be read.)"],
            screenshots=self.screenshots,
        )

    def _line(self, request: Request) -> str | None:
        """None unless the request failed, was slow, or sent something."""
        if request.kind in DECORATION:
            return None
        address = urlsplit(request.url)
        host = "" if address.netloc == urlsplit(self.url).netloc else address.hostname or ""
        name = f"{request.method} {host}{address.path} ({request.kind})"
        if request.error or (request.status or 0) >= 400:
            return f"{name} failed: {request.error or f'HTTP {request.status}'}"
        if request.status is None:
            is_late = request.seconds >= UNANSWERED_SECONDS
            return f"{name} is still waiting for an answer" if is_late else None
        if request.seconds >= SLOW_SECONDS:
            return f"{name} was slow: HTTP {request.status} after {request.seconds:.0f} s"
        return f"{name} succeeded: HTTP {request.status}" if request.method != "GET" else None


def outline(tree: Any) -> list[str]:
    """The visible text and controls, with nothing that was typed."""
    pieces: list[str] = []
    for node in _nodes(tree):
        if isinstance(node, str):
            pieces.append(node.replace("\n", " "))
        else:
            pieces.append(_control(node) or ("" if node[0] in INLINE else "\n"))
    lines = (" ".join(line.split()) for line in "".join(pieces).split("\n"))
    return list(filter(None, lines))


def _nodes(tree: Any) -> Iterator[Any]:
    """The visible nodes in reading order, with a line break after each block."""
    stack = [tree] if tree else []
    for _ in range(MOST_NODES):
        if not stack:
            return
        node = stack.pop()
        if isinstance(node, str):
            yield node
        elif node[0].upper() not in UNSEEN and not _is_hidden(_attributes(node)):
            yield node
            if not _control(node):
                stack += [] if node[0] in INLINE or node[0] == "BR" else [["BR"]]
                stack += reversed(node[2:])


def _control(node: Any) -> str:
    tag, about = node[0], _attributes(node)
    if tag == "SELECT":
        options = outline(["DIV", {}, *node[2:]])
        more = f" and {len(options) - MOST_OPTIONS} more" if options[MOST_OPTIONS:] else ""
        return (
            f" [list: {', '.join(options[:MOST_OPTIONS])}{more}] " if options else " [empty list] "
        )
    if tag == "BUTTON":
        text = " ".join(outline(["DIV", {}, *node[2:]]))
        return f" [{'disabled ' * ('disabled' in about)}button: {text}] "
    if tag == "IFRAME":
        return f" [frame: {about.get('title', '')}] "
    if tag == "TEXTAREA" or about.get("contenteditable") in ("", "true"):
        return " [field] "
    if tag != "INPUT":
        return ""
    if _takes_text(about):
        return " [filled field] " if about.get(VALUE) else " [empty field] "
    return f" [button: {about.get('value', '')}] " if about["type"] == "submit" else " [choice] "


def _attributes(node: Any) -> dict[str, Any]:
    return node[1] if not isinstance(node, str) and node[1:] else {}


def _takes_text(about: dict[str, Any]) -> bool:
    return about.get("type") not in NOT_TYPED


def _is_hidden(about: dict[str, Any]) -> bool:
    styled = HIDING.search(about.get("style", ""))
    return bool("hidden" in about or about.get("type") == "hidden" or styled)
