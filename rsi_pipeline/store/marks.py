"""Small facts that outlast a run: where a source was left off, what was sent, who is erased."""

import hmac
import secrets
from collections.abc import Iterable
from datetime import date
from functools import cached_property
from statistics import fmean
from typing import Any

import sqlalchemy as sa

from rsi_pipeline._util.text import digest
from rsi_pipeline.config import Model, Role
from rsi_pipeline.core.records import Blame, CodeFix, Draw, Screening, Trace
from rsi_pipeline.store.database import AgentRows, Database
from rsi_pipeline.store.tables import marks, trials

KEY, ERASED, CODE_FIXES = "key", "erased ", "code fixes"
EVERY_AGENT = ""
Run = tuple[str, str]  # its subject and its id


class Marks(AgentRows):
    def get(self, name: str) -> Any:
        return next(iter(self.bodies(self.select(marks).where(marks.c.name == name))), None)

    def draws(self) -> dict[date, Draw]:
        query = self.select(marks, marks.c.name, marks.c.body)
        rows = self.db.read(query.where(marks.c.name.startswith("draw ")))
        return {date.fromisoformat(name[-10:]): Draw(**body) for name, body in rows}

    def set_draw(self, week: date, draw: Draw) -> None:
        self.set(f"draw {week}", draw.model_dump())

    def screening(self) -> Screening:
        return Screening(**self.get("screening") or {})

    def set_screening(self, found: Screening) -> None:
        self.set("screening", found.model_dump())

    def thinking(self, role: Role, model: Model) -> float | None:
        """The mean tokens that this model spent on thinking, in the last run that called it."""
        return self.get(_thinking(role, model))

    def note_thinking(self, role: Role, model: Model, tokens: list[float]) -> None:
        self.set(_thinking(role, model), fmean(tokens))

    def code_fixes(self) -> list[CodeFix]:
        return [CodeFix(**body) for body in self.get(CODE_FIXES) or []]

    def save_code_fix(self, fix: CodeFix) -> None:
        fixes = {each.branch: each for each in [*self.code_fixes(), fix]}
        self.set(CODE_FIXES, [each.model_dump(mode="json") for each in fixes.values()])

    def blames(self) -> dict[str, Blame]:
        """The latest of each issue."""
        found = self.records(Blame, self.select(marks).where(marks.c.name.startswith("blame ")))
        return {blame.issue_id: blame for blame in found}

    def save_blame(self, blame: Blame) -> None:
        self.set(f"blame {blame.issue_id}", blame.model_dump(mode="json"))

    def set(self, name: str, value: Any) -> None:
        self.db.put(marks, [{"agent": self.agent, "name": name, "body": value}])

    def erase(self, names: Iterable[str]) -> None:
        rows = [{"agent": self.agent, "name": self.signed(name), "body": True} for name in names]
        self.db.add(marks, rows)

    def erase_runs(self, ids: Iterable[str]) -> None:
        self.erase(map(_run, ids))

    def spared(self, traces: list[Trace]) -> list[Trace]:
        erased = self.erased((trace.subject, trace.id) for trace in traces)
        return [trace for trace in traces if (trace.subject, trace.id) not in erased]

    def erased(self, runs: Iterable[Run]) -> frozenset[Run]:
        """The runs among these that were erased, and so must not be stored again."""
        theirs = {run: {run[0], _run(run[1])} for run in runs}
        known = self.erased_among(name for pair in theirs.values() for name in pair)
        return frozenset(run for run, pair in theirs.items() if pair & known)

    def erased_among(self, names: Iterable[str]) -> frozenset[str]:
        query = sa.select(marks.c.name).where(marks.c.agent.in_([self.agent, EVERY_AGENT]))
        if not self.bodies(query.where(marks.c.name.startswith(ERASED)).limit(1)):
            return frozenset()  # the usual case, so that an import hashes nothing for it
        # Only these are looked up: an erased user who stays active adds a mark with every run.
        signed = {self.signed(name): name for name in names}
        return frozenset(signed[row.name] for row in self.among(query, marks.c.name, signed))

    def signed(self, name: str) -> str:
        """The name's keyed hash, which is all that an erasure leaves of it."""
        return _erased_name(self.key, digest(name))

    @cached_property
    def key(self) -> str:
        """The store's own random key, made at first use. It is a mark, so every worker has it."""
        shared = Marks(self.db, EVERY_AGENT)
        if not (key := shared.get(KEY)):
            with self.db.lock(KEY, "the store's key"):
                key = shared.get(KEY) or _make_key(self.db)
        return str(key)


def _erased_name(key: str, hashed: str) -> str:
    """The mark of an erased name. It takes the name's digest, as old stores kept only that."""
    return ERASED + hmac.digest(key.encode(), hashed.encode(), "sha256").hex()[:24]


def _make_key(db: Database) -> str:
    """Makes the key, and in the same transaction signs the digests that old erasures left."""
    key, is_erased = secrets.token_hex(32), marks.c.name.startswith(ERASED)

    def signed(name: str) -> str:
        return _erased_name(key, name.removeprefix(ERASED))

    with db.transaction() as connection:
        connection.execute(marks.insert(), {"agent": EVERY_AGENT, "name": KEY, "body": key})
        old = connection.execute(marks.select().where(is_erased)).mappings().all()
        if not old:
            return key
        connection.execute(marks.delete().where(is_erased))
        connection.execute(marks.insert(), [{**r, "name": signed(r["name"])} for r in old])
        for row in connection.execute(trials.select()).mappings().all():
            for pair in row["body"].get("pairs", []):
                if pair["subject"].startswith(ERASED):
                    pair["subject"] = signed(pair["subject"])
            connection.execute(db.putting(trials, ["body"]), dict(row))
    return key


def _run(trace_id: str) -> str:
    return f"trace {trace_id}"


def _thinking(role: Role, model: Model) -> str:
    return f"thinking {role} {digest(model.name, model.parameters)}"
