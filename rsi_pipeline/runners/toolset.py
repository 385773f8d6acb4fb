"""What is known of the agent's tools, from a sample of its traces and from its folder."""

from collections.abc import Sequence

from more_itertools import map_reduce

from rsi_pipeline._util.text import as_data
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.descriptions import descriptions_in, reworded
from rsi_pipeline.core.records import Rewording, Setup, Trace
from rsi_pipeline.core.tool_schemas import Schema, by_name, inferred_from, logged_in, schema_of
from rsi_pipeline.store import Store

SAMPLE = 300  # traces


class Toolset:
    def __init__(self, agent: Agent, store: Store, merged: Sequence[Rewording] = ()) -> None:
        """`merged` brings up to date the descriptions that proposals have changed."""
        sample = list(store.traces.some(*store.window(), SAMPLE, heldout=False))
        logged, given = logged_in(sample), by_name(agent.tools)
        self._are_logged, self._merged = bool(logged), merged
        self.descriptions = descriptions_in(reworded(list((given | logged).values()), merged))
        self.known = logged | given or inferred_from(sample)
        results = map_reduce(
            ((t.subject, call) for t in sample for call in t.tool_calls if not call.error),
            lambda each: each[1].name,
            lambda each: (each[0], as_data(each[1].result)),
        )
        # Only the form, so that no subject's data reaches another's conversation.
        self.results = {name: schema_of(own) for name, own in results.items()}

    def offered(self, trace: Trace, setup: Setup) -> list[Schema]:
        return reworded(self._as_logged(trace, setup), self._merged)

    def _as_logged(self, trace: Trace, setup: Setup) -> list[Schema]:
        """The request's own. If the log leaves them out, each turn gets all that are known."""
        transcript = trace.transcript
        assert transcript
        has_calls = any(message.get("tool_calls") for message in transcript.messages)
        is_answered = any(request.reply for request in transcript.requests)
        if transcript.tools or (self._are_logged and is_answered and not has_calls):
            return setup.tools
        rare = inferred_from([trace])
        return [*self.known.values(), *(rare[name] for name in rare if name not in self.known)]
