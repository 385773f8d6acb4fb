"""The store's own random key. It is kept in the store, so that every worker has it."""

import hmac
import secrets

import sqlalchemy as sa

from rsi_pipeline.store import tables as t
from rsi_pipeline.store.database import Database

KEY, SEALS, ERASED = "key", "seals", "erased "
EVERY_AGENT = ""


def key_of(db: Database) -> str:
    """The store's key, which is made at first use."""
    if not (key := _mark(db, EVERY_AGENT, KEY)):
        with db.lock(KEY, "the store's key"):
            key = _mark(db, EVERY_AGENT, KEY) or _make_key(db)
    return str(key)


def seal_of(db: Database, agent: str) -> str:
    """The key, or "" for an agent whose stored subjects were named without it."""
    key = key_of(db)
    if _mark(db, agent, SEALS) is None:
        tables = t.traces, t.spans, t.failures
        held = [sa.select(table.c.agent).where(table.c.agent == agent) for table in tables]
        erased = (t.marks.c.agent == agent) & t.marks.c.name.startswith(ERASED)
        held.append(sa.select(t.marks.c.agent).where(erased))
        is_new = not any(db.read(query.limit(1)) for query in held)
        db.add(t.marks, [{"agent": agent, "name": SEALS, "body": is_new}])
    return key if _mark(db, agent, SEALS) else ""


def erased_name(key: str, hashed: str) -> str:
    """The mark of an erased name. It takes the name's digest, as old stores kept only that."""
    return ERASED + hmac.digest(key.encode(), hashed.encode(), "sha256").hex()[:24]


def _mark(db: Database, agent: str, name: str) -> object:
    query = sa.select(t.marks.c.body).where(t.marks.c.agent == agent, t.marks.c.name == name)
    return next((body for (body,) in db.read(query)), None)


def _make_key(db: Database) -> str:
    """Makes the key, and in the same transaction signs the digests that old erasures left."""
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
