"""Warns of what a run will leave out."""

from pathlib import Path

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.settings import read_text
from rsi_pipeline.core.weeks import this_week
from rsi_pipeline.loop.ingest.readers.files import passed_over
from rsi_pipeline.loop.publish import hosts
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store


def notes_on(agent: Agent, store: Store, program: Program) -> list[str]:
    files = agent.prompt_files
    edited = all(map(Path.is_file, files)) and (
        hosts.prompt_on_disk(agent, store.home).split() != program.baseline.split()
    )
    name = "A prompt" if files[1:] else files[0].name
    weeks = store.traces.per_week()
    early = sum(n for week, n in weeks.items() if week < agent.first_week)
    late = sum(n for week, n in weeks.items() if week > this_week())
    open_ = store.spans.waiting()
    kept, window = agent.config.retention_weeks, agent.config.search.window_weeks
    is_behind = _lacks_merged_rubric(agent, store)
    model = agent.config.models.l1
    stale = ", ".join(d.name for d in agent.rubric.dimensions if d.cutoffs != d.cutoffs_of(model))
    found = {
        f"The cutoffs of {stale} are not used, since the model or the rule has changed. "
        "Run `rsi calibrate` for new ones, or delete `cutoffs` and `cutoffs_for`.": stale,
        f"A round reads {window} weeks, and only {kept} keep their text.": kept and kept < window,
        "An edit to the rubric was merged, and is not in this folder. Pull it.": is_behind,
        f"{name} differs from the base branch's. The base branch's is the baseline.": edited,
        f"Traces before `since` in agent.yaml are not observed ({early}). Set it earlier.": early,
        f"Traces dated after this week wait until their week comes ({late}).": late,
        f"Runs with no root span yet wait ten minutes for more spans ({open_}).": open_,
    }
    notes = [note for note, number in found.items() if number]
    return notes + passed_over(agent.folder, agent.config.traces)


def _lacks_merged_rubric(agent: Agent, store: Store) -> bool:
    text, trials = read_text(agent.rubric_file), store.judge_rounds.trials()
    merged = [t.candidate for t in trials if t.proposal and t.proposal.state == "merged"]
    return any(text == candidate.baseline for candidate in merged[-1:])
