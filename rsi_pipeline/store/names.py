"""The name under which a redacted subject is stored, and the redactor that gives it."""

import re
from collections.abc import Iterable

from rsi_pipeline.config import AgentConfig
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline.store import tables as t
from rsi_pipeline.store.database import Database
from rsi_pipeline.store.marks import ERASED, Marks

SHORT_DIGITS = 9  # of a phone number, from its end
SEALS = "seals"  # a mark


class Names(Marks):
    def known(self, subject: str, name: str, short: str) -> str:
        """A subject that is stored keeps its name, and so its traces and its side of the split.

        The stored name may be `subject` itself, if no pattern matched it then, or `short`, which
        is made from a phone number's last digits. Only the first subject to claim that gets it.
        """
        forms = {subject, name, short}
        erased = self.erased_among(forms)
        held = erased | self._stored(forms)
        if name in held:
            return name
        if short in erased and not self.get(self._owner(short)):
            return name if self._was_another(subject) else short  # in doubt, it stays erased
        if short in held and self.claim(short, name):
            return short
        return subject if subject in held else name

    def seal(self) -> str:
        """The store's key, or "" for an agent whose stored subjects were named without it."""
        key = self.key
        if self.get(SEALS) is None:
            held = [self.select(table, table.c.agent) for table in (t.traces, t.spans, t.failures)]
            held.append(self.select(t.marks).where(t.marks.c.name.startswith(ERASED)))
            is_new = not any(self.db.read(query.limit(1)) for query in held)
            self.db.add(t.marks, [{"agent": self.agent, "name": SEALS, "body": is_new}])
        return key if self.get(SEALS) else ""

    def claim(self, short: str, name: str) -> bool:
        """Claims the short name for `name`. False if it belongs to another subject."""
        owner, mine = self._owner(short), self.signed(name)
        self.db.add(t.marks, [{"agent": self.agent, "name": owner, "body": mine}])
        return bool(self.get(owner) == mine)

    def _owner(self, short: str) -> str:
        return f"owner of {self.signed(short)}"

    def _stored(self, names: Iterable[str]) -> frozenset[str]:
        stored = t.traces.c.subject
        held = (self.select(t.traces, stored).where(stored == name).limit(1) for name in names)
        return frozenset(name for query in held for name in self.bodies(query))

    def _was_another(self, subject: str) -> bool:
        """Whether the erased number was another one, which differs in one of its first digits."""
        places = [digit.start() for digit in re.finditer(r"\d", subject)][:-SHORT_DIGITS]
        near = {f"{subject[:n]}{digit}{subject[n + 1 :]}" for n in places for digit in range(10)}
        return bool(erased := self.erased_among(near)) and subject not in erased


def redactor_of(database: Database, config: AgentConfig, own: Iterable[str] = ()) -> Redactor:
    """It seals stand-ins with the store's key, and spares the values in the team's `own` texts."""
    names = Names(database, config.name)
    return Redactor(**config.redact.model_dump(), seal=names.seal(), own=own, known=names.known)
