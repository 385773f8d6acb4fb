"""Carries what is stored over to an agent's or a dimension's new name."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import one_line
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.home import rsi_home
from rsi_pipeline.core.records import Decision
from rsi_pipeline.loop.publish import hosts
from rsi_pipeline.loop.validate.orphans import require_gone
from rsi_pipeline.loop.validate.retire import setup_of
from rsi_pipeline.sdk.failures.spool import Spool
from rsi_pipeline.session import Session
from rsi_pipeline.store import Store, agents
from rsi_pipeline.store.database import open_database
from rsi_pipeline.store.rename import Renaming, Substitution

NAMING = ("dimension", "only_for", "repeated", "restates")  # keys whose values are dimensions
LOCKS = ("round", "import", "L2", "agreement", "reviews", "issues")  # in the order that runs nest


def rename_agent(agent: Agent, old: str) -> dict[str, int]:
    """Gives the rows that moved, by table."""
    home = rsi_home()
    with open_database(home) as database, ExitStack() as locks:
        theirs, folders = Renaming(database, old), agents.folders(database)
        if old == agent.name:
            raise RsiError(f"The agent is still named {old}. Change `name` in agent.yaml first.")
        if "/" in old or not (used := theirs.tables_in_use()):
            known = ", ".join(folders) or "no agent"
            raise RsiError(f"The store has nothing of {one_line(old)}. It knows {known}.")
        for name in (old, agent.name):
            if folders.get(name) != agent.folder and agents.is_in_use(name, folders.get(name)):
                raise RsiError(f"{name} is the agent in {folders[name]}. Choose another name.")
        has_run = "traces" in Renaming(database, agent.name).tables_in_use()
        if has_run and "traces" in used:
            raise RsiError(
                f"Both {old} and {agent.name} have traces, and two histories cannot be joined. "
                f"To go on with that of {old}, give the agent a name that is not in the store."
            )
        for lock in LOCKS:
            locks.enter_context(database.lock(f"{old} {lock}", lock))
        moved = theirs.agent_to(agent.name, replace=not has_run)
        agents.register(database, agent.name, agent.folder)
    spool = Spool(home, agent.name).folder
    for file in Spool(home, old).folder.glob("*.json"):
        spool.mkdir(mode=0o700, exist_ok=True)
        file.replace(spool / file.name)
    return moved


def start_anew(agent: Agent) -> list[str]:
    """Gives the former names. Their rows stay, and their erasures apply to the new agent too."""
    on_disk = partial(hosts.prompt_on_disk, agent, home := rsi_home())
    with open_database(home) as database:
        for name in (former := agents.former_names(database, agent, on_disk)):
            Renaming(database, name).copy_erasures(agent.name)
        if agent.name not in agents.folders(database):
            agents.register(database, agent.name, agent.folder)
    return former


def rename_dimension(agent: Agent, store: Store, old: str, new: str) -> dict[str, int]:
    """Gives the rows that changed, by table."""
    rubric, rows = agent.rubric, Renaming(store.database, store.name)
    rubric.names(new)  # raises if the rubric lacks it
    require_gone(rubric, old, known := rows.dimensions())
    values = {key: {old: new} for key in NAMING} | _digests(agent, old, new)
    with ExitStack() as locks:
        for lock in LOCKS:
            locks.enter_context(store.working_on(lock))
        # A run under the new name has found the same issues again.
        decided = {decision.issue_id for decision in store.findings.decisions()}
        twins = [pair for pair in rows.same_issues(old, new).items() if pair[0] not in decided]
        queued = [item for item in store.reviews.queue().values() if item.dimension == old]
        store.reviews.enqueue([item.but(drawn_as=item.drawn_as or old) for item in queued])
        changed = rows.dimension_to(old, Substitution(values, {*known, *rubric.names()}))
        store.findings.decide([Decision(issue_id=twin, merged_into=to) for twin, to in twins])
    return changed


def _digests(agent: Agent, old: str, new: str) -> dict[str, dict[str, str]]:
    """Maps each digest that includes the name to its new value, so that scores stay valid."""
    dimensions = [
        d.model_copy(update={"name": old}) if d.name == new else d for d in agent.rubric.dimensions
    ]
    former = replace(agent, rubric=agent.rubric.model_copy(update={"dimensions": dimensions}))
    with Session(former) as before, Session(agent) as after:
        was, now = (setup_of(each.agent, each.judge, each.program) for each in (before, after))
        judges = {before.judge.versions[old]: after.judge.versions[new]}
    return {"judge": judges, "setup": {was: now}}
