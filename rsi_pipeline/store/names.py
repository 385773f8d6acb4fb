"""The name under which a redacted subject is stored, and the redactor that gives it."""

import re
from collections.abc import Iterable

from rsi_pipeline.config import AgentConfig
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline.store import tables as t
from rsi_pipeline.store.database import Database
from rsi_pipeline.store.keys import seal_of
from rsi_pipeline.store.marks import Marks

SHORT_DIGITS = 9  # of a phone number, from its end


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


def redactor_of(database: Database, config: AgentConfig, own: list[str] | None = None) -> Redactor:
    """It seals stand-ins with the store's key, and spares the values in the team's `own` texts."""
    return Redactor(
        **config.redact.model_dump(),
        seal=seal_of(database, config.name),
        own=own or [],
        known=Names(database, config.name).known,
    )
