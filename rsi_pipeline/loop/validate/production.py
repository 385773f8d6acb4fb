"""Scores production's own answers, and tells which may have run under today's prompt."""

import re
from datetime import datetime

from rsi_pipeline._util.text import digest
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.descriptions import reworded
from rsi_pipeline.core.logged_prompts import holds, only, shared_lines, time_of, varies
from rsi_pipeline.core.prompt_history import changed_in_git
from rsi_pipeline.core.prompts import UNKNOWN, version_of
from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.template_syntax import fixed_parts
from rsi_pipeline.core.weeks import WEEK
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.validate.pairs import Produced, Values
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store

MISMATCHED = "mismatched traces"


class Production:
    def __init__(self, agent: Agent, store: Store, program: Program, judge: Judge) -> None:
        self._store, self._program, self._judge = store, program, judge
        self._version = version_of(program.baseline)
        self._prompt = store.redactor.text(program.baseline)  # as it would be in a stored trace
        self._edited_at = _last_edit(agent, store)
        last = store.window()[1]
        newest = list(store.traces.some(last - WEEK, last, 100))
        self.has_requests = any(trace.transcript for trace in newest)
        self.has_conversations = any(trace.is_conversation for trace in newest)
        labelled = [t for t in newest if not t.prompt and t.prompt_version != UNKNOWN]
        self._newest_label = max(labelled, key=time_of).prompt_version if labelled else None
        # If the agent's code adds lines for each run, the team's lines are those that runs share.
        logged = sorted((trace for trace in newest if trace.prompt), key=time_of)
        adds_lines = varies(logged) and not any(holds(self._prompt, str(t.prompt)) for t in logged)
        self._shared = shared_lines(logged) if adds_lines else None
        # Traces that showed a mismatch stay in use, or any edit to the prompt would hide it.
        self._mismatched = set(store.marks.get(MISMATCHED) or [])

    def may_be_todays(self, trace: Trace) -> bool:
        if trace.made_by not in ("", self._program.version):
            return False
        if merged := self._program.merged_rewordings:
            sent = trace.transcript.tools if trace.transcript else []
            if reworded(sent, merged) != sent if sent else time_of(trace) < self._edited_at:
                return False
        if trace.prompt_version == self._version:
            return True
        if trace.prompt:
            is_in_it = holds(self._prompt, trace.prompt, by_line=self._shared is not None)
            return is_in_it and time_of(trace) >= self._edited_at
        is_hash = re.fullmatch(r"[0-9a-f]{12}", trace.prompt_version)
        is_newest = not is_hash and trace.prompt_version == (self._newest_label or UNKNOWN)
        return is_newest and time_of(trace) >= self._edited_at

    def prompt_to_rerun(self, trace: Trace) -> str:
        """The logged prompt, less any lines for one run, which the gate's reruns never get."""
        prompt = trace.prompt or ""
        return only(self._shared or (), prompt) if self.lacks_lines else prompt

    @property
    def lacks_lines(self) -> bool:
        """Whether production's prompts have lines for each run, and today's has no placeholder."""
        is_kept = self.has_requests and not self._program.agent.config.runner.is_own_agent
        return self._shared is not None and not (is_kept or fixed_parts(self._prompt)[1:])

    def has_mismatched(self, trace: Trace) -> bool:
        return _short_id(trace) in self._mismatched and not trace.made_by

    def note_mismatch(self, traces: list[Trace]) -> None:
        self._store.marks.set(MISMATCHED, sorted(map(_short_id, traces)))

    def todays_scores(self, trace: Trace) -> Values:
        return self.scores(trace) if self.may_be_todays(trace) or self.has_mismatched(trace) else {}

    def for_pair(self, trace: Trace) -> Produced:
        """The trace's scores under whatever prompt it ran, and whether that may be today's."""
        if found := self.todays_scores(trace):
            return found, True
        return ({} if trace.made_by else self.scores(trace)), False

    def scores(self, trace: Trace) -> Values:
        """The stored scores. The judge is asked for any that are missing."""
        judge = self._judge
        found = self._store.findings.scores_of([] if trace.is_joined else [trace.id])
        stored = {s.dimension: s for s in found if s.judge == judge.versions.get(s.dimension)}
        due = [dimension for dimension in judge.rubric.dimensions if dimension.applies(trace)]
        scores = [stored.get(d.name) or judge.score(trace, d) for d in due]
        return {s.dimension: s.value for s in scores if s.applies or not trace.turn}


def _last_edit(agent: Agent, store: Store) -> datetime:
    """When the prompt last changed, as far as the rounds or a git checkout know."""
    by_rounds = [baseline.first_seen for baseline in store.rounds.baselines()[1:]]
    return max([*by_rounds, *map(changed_in_git, agent.prompt_files)])


def _short_id(trace: Trace) -> str:
    return digest(trace.id, length=8)
