"""Which of its possible names a subject has in the store."""

import re
from collections.abc import Iterable

from rsi_pipeline.store import tables as t
from rsi_pipeline.store.marks import Marks

SHORT_DIGITS = 9  # of a phone number, from its end


class Names(Marks):
    def known(self, subject: str, name: str, short: str) -> str:
        """A subject that is stored keeps its name, and so its traces and its side of the split.

        That may be `subject` itself, from before a pattern caught it, or `short`, which stands for
        a part of a number. The first to come for a short name gets it, and nobody else.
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
        """False where the short name is another's."""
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
        """An erasure also marks the number as it was typed, which may differ in a first digit."""
        places = [digit.start() for digit in re.finditer(r"\d", subject)][:-SHORT_DIGITS]
        near = {f"{subject[:n]}{digit}{subject[n + 1 :]}" for n in places for digit in range(10)}
        return bool(erased := self.erased_among(near)) and subject not in erased
