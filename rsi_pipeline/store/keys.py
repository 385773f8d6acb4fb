"""The store's own random key. It lies in the store, so that every worker has it."""

import hmac
import secrets

import sqlalchemy as sa

from rsi_pipeline.store import tables as t
from rsi_pipeline.store.database import Database

KEY, SEALS, ERASED = "key", "seals", "erased "
EVERY_AGENT = ""


def key_of(db: Database) -> str:
    """Made at first use."""
    if not (key := _mark(db, EVERY_AGENT, KEY)):
        with db.lock(KEY, "the store's key"):
            key = _mark(db, EVERY_AGENT, KEY) or _made(db)
    return str(key)


def seal_of(db: Database, agent: str) -> str:
    """The key, or "" for an agent whose stored subjects were named without it."""
    key = key_of(db)
    if _mark(db, agent, SEALS) is None:
        held = [
            sa.select(x.c.agent).where(x.c.agent == agent) for x in (t.traces, t.spans, t.failures)
        ]
        erased = (t.marks.c.agent == agent) & t.marks.c.name.startswith(ERASED)
        held.append(sa.select(t.marks.c.agent).where(erased))
        is_new = not any(db.read(query.limit(1)) for query in held)
        db.add(t.marks, [{"agent": agent, "name": SEALS, "body": is_new}])
    return key if _mark(db, agent, SEALS) else ""


def erased_name(key: str, hashed: str) -> str:
    """Takes a name's digest, which is all that a store without a key has kept of it."""
    return ERASED + hmac.digest(key.encode(), hashed.encode(), "sha256").hex()[:24]


def _mark(db: Database, agent: str, name: str) -> object:
    query = sa.select(t.marks.c.body).where(t.marks.c.agent == agent, t.marks.c.name == name)
    return next((body for (body,) in db.read(query)), None)


def _made(db: Database) -> str:
    """Signs the hashes that earlier erasures left, in the same transaction."""
    key, is_erased = secrets.token_hex(32), t.marks.c.name.startswith(ERASED)

    def signed(name: str) -> str:
        return erased_name(key, name.removeprefix(ERASED))

    with db.transaction() as connection:
        connection.execute(t.marks.insert(), {"agent": EVERY_AGENT, "name": KEY, "body": key})
        old = connection.execute(t.marks.select().where(is_erased)).mappings().all()
        if not old:
            return key
        connection.execute(t.marks.delete().where(is_erased))
        connection.execute(t.marks.insert(), [{**r, "name": signed(r["name"])} for r in old])
        for row in connection.execute(t.trials.select()).mappings().all():
            for pair in row["body"].get("pairs", []):
                if pair["subject"].startswith(ERASED):
                    pair["subject"] = signed(pair["subject"])
            connection.execute(db.putting(t.trials, ["body"]), dict(row))
    return key
