"""Of a run's model calls, the one that gave the agent's answer."""

from difflib import SequenceMatcher
from functools import lru_cache, reduce
from typing import Any

from rsi_pipeline._util.text import as_data, as_text
from rsi_pipeline.loop.ingest.assembly.exchanges import Exchange
from rsi_pipeline.loop.ingest.assembly.tree import NO_TIME, Tree
from rsi_pipeline.loop.ingest.assembly.wrappers import answer_in, bare_output
from rsi_pipeline.loop.ingest.chats.side_calls import is_side_name, is_side_task, quotable

Talk = list[Exchange]  # the calls under one prompt, in the order in which they ended
WORDS_COMPARED, ALIKE = 300, 0.85


def agents_calls(tree: Tree, told: list[Exchange]) -> tuple[list[Exchange], Exchange | None]:
    """The calls that are the agent's own, and the one among them that answered."""
    # A tool may run an agent of its own, whose last words are not the run's.
    outer = [e for e in told if not any(span.kind == "tool" for span in tree.above(e.span))]
    outer = sorted(outer or told, key=lambda exchange: exchange.span.end or NO_TIME)
    if not outer:
        return [], None
    shared = set.intersection(*({span.id for span in tree.above(e.span)} for e in outer))
    around_all = (span for span in tree.around(outer[0].span) if span.id in shared)
    outputs = (bare_output(span.said or span.output, span.input) for span in around_all)
    stated = next((output for output in outputs if output is not None), None)
    last = next((e for e in reversed(outer) if stated is not None and _says(e, stated)), None)
    talks = _talks(outer)
    named = [talk for talk in talks if last not in talk and _is_named_side(tree, talk, shared)]
    talks = [talk for talk in talks if talk not in named] or talks
    if last is None:
        chosen = reduce(lambda a, b: a if stated is None and _lead(tree, a, b) > 0 else b, talks)
        last = chosen[-1]
    until = next(n for n, talk in enumerate(talks) if last in talk)
    aside = {e.span.id for e in outer} - {e.span.id for talk in talks[: until + 1] for e in talk}
    return [e for e in told if e.span.id not in aside], last


def opening_call(told: list[Exchange], last: Exchange | None) -> Exchange | None:
    """The first call with a prompt that led to the answer, unlike a check on the input."""
    for exchange in (e for e in told if e.prompt and last):
        is_read = any(_was_shown(exchange, other) for other in told if other is not exchange)
        acts = any(message.calls for message in exchange.said)
        if is_read or acts or not (last and last.prompt) or _alike(exchange.prompt, last.prompt):
            return exchange
    return next(iter(told), None)


def _says(exchange: Exchange, output: Any) -> bool:
    texts = [message.text for message in exchange.said if message.role == "assistant"]
    spoken = [*texts[-1:], answer_in(exchange.said)]
    return any(is_same(text, output) for text in spoken if text)


def is_same(text: Any, output: Any) -> bool:
    return as_text(as_data(text)).strip() == as_text(as_data(output)).strip()


def _talks(exchanges: list[Exchange]) -> list[Talk]:
    """Groups calls by prompt. One that gets a tool's result continues the talk that called it."""
    talks: list[Talk] = []
    for exchange in exchanges:
        same = [n for n, talk in enumerate(talks) if _alike(talk[-1].prompt, exchange.prompt)]
        if not same and exchange.asked and exchange.asked[-1].role == "tool":
            same = [n for n, talk in enumerate(talks) if any(m.calls for m in talk[-1].said)]
        talks.append([*(talks.pop(same[-1]) if same else []), exchange])
    return talks


@lru_cache(256)
def _alike(one: str, other: str) -> bool:
    """Allows small differences, since a prompt may hold the time or the state of the run."""
    first, second = (prompt.split()[:WORDS_COMPARED] for prompt in (one, other))
    return one == other or SequenceMatcher(None, first, second, autojunk=False).ratio() >= ALIKE


def _is_named_side(tree: Tree, talk: Talk, shared: set[str]) -> bool:
    first = talk[0]
    own = [span for span in (*tree.above(first.span), first.span) if span.id not in shared]
    is_named = any(is_side_name(name) for span in own for name in (span.name, span.agent))
    is_side = is_named or is_side_task(first.prompt or first.question or "")
    return is_side and not _used_tools(talk)


def _lead(tree: Tree, earlier: Talk, later: Talk) -> int:
    """Positive if the earlier talk has more signs of being the agent. No sign needs a language.

    Either the later talk comments on the agent's answer, or the earlier one prepared it.
    """
    before, after = earlier[-1], later[-1]
    lead = _used_tools(earlier) - _used_tools(later)
    lead += bool(before.span.agent) - bool(after.span.agent)
    lead += _longer(len(before.prompt), len(after.prompt), 2) if before.prompt else 0
    if any(message.calls for message in before.said[-1:]):
        return lead - 2  # it has not answered, and may have handed over
    if not (before.span.error or after.span.error):
        sizes = _size(before), _size(after)
        lead += _longer(*sizes, 2) + _longer(*sizes, 6)
    between = tree.spans[tree.order[before.span.id] : tree.order[later[0].span.id]]
    if any(span.kind == "retrieval" for span in between):
        return lead - 1  # it probably wrote the query
    is_next_agent = after.span.agent not in ("", before.span.agent)
    return lead - 2 if is_next_agent else lead + _was_shown(before, later[0])


def _used_tools(talk: Talk) -> bool:
    """Ignores the last reply, since a side call may give its result as a tool call."""
    return any(message.calls for exchange in talk[:-1] for message in exchange.said)


def _longer(one: int, other: int, times: int) -> int:
    return (one > times * other) - (other > times * one)


def _size(exchange: Exchange) -> int:
    calls = (call for message in exchange.said for call in message.calls)
    return len(exchange.text) + sum(len(call.name + as_text(call.arguments)) for call in calls)


def _was_shown(reply: Exchange, to: Exchange) -> bool:
    text = quotable(reply.text)
    return bool(text) and any(text in message.text for message in to.asked)
