"""A run's spans, each once, in the order in which they started."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

from rsi_pipeline.core.records import PATH
from rsi_pipeline.core.spans import Span, is_pause
from rsi_pipeline.loop.ingest.chats.messages import HIDDEN

SIDES = ("asked", "said")
NO_TIME = datetime.max.replace(tzinfo=UTC)


class Tree:
    def __init__(self, spans: Iterable[Span]) -> None:
        by_id: dict[str, Span] = {}
        for span in sorted(spans, key=lambda span: span.end is not None):
            by_id[span.id] = span.over(by_id[span.id]) if span.id in by_id else span
        self.hides_output = any(span.output in HIDDEN for span in by_id.values())
        self.hides_input = any(span.input in HIDDEN for span in by_id.values())
        by_id = {name: _cleaned(span) for name, span in by_id.items()}
        logs: dict[str, list[Span]] = defaultdict(list)
        for span in sorted(by_id.values(), key=lambda span: span.start or NO_TIME):
            if span.role == "log":
                logs[span.parent].append(by_id.pop(span.id))
        for name in logs.keys() & by_id.keys():
            asked, said = ([m for log in logs[name] for m in getattr(log, side)] for side in SIDES)
            version = next(filter(None, (log.prompt_version for log in logs[name])), "")
            told = by_id[name].but(asked=asked, said=said, prompt_version=version)
            by_id[name] = told.over(by_id[name])

        run = [span for span in by_id.values() if span.role == "run"]
        self._above: dict[str, list[Span]] = {}
        for span in by_id.values():
            chain = {span.id: span}
            outer = span
            while outer.parent in by_id and outer.parent not in chain:
                outer = by_id[outer.parent]
                chain[outer.id] = outer
            above = [*run, *reversed(chain.values())][:-1]
            self._above[span.id] = [] if span.role == "run" else above
        self.spans = sorted(by_id.values(), key=lambda s: (s.start or NO_TIME, len(self.above(s))))
        self.order = {span.id: n for n, span in enumerate(self.spans)}

    def above(self, span: Span) -> list[Span]:
        """Its ancestors, outermost first."""
        return self._above[span.id]

    def around(self, span: Span) -> list[Span]:
        """Its ancestors that are not model calls."""
        return [outer for outer in self.above(span) if outer.kind != "model"]

    def is_aside(self, span: Span) -> bool:
        return any(each.kind == "aside" for each in [*self.above(span), span])

    def path(self, span: Span) -> str:
        names = (name for each in [*self.above(span), span] for name in (each.name, each.agent))
        return PATH.join(dict.fromkeys(filter(None, names)))


def _cleaned(span: Span) -> Span:
    """Clears an error that is only a pause, and a value that is only a tracer's mark."""
    hidden = {side: None for side in ("input", "output") if getattr(span, side) in HIDDEN}
    changes = hidden | ({"error": None} if is_pause(span.error) else {})
    return span.but(**changes) if changes else span
