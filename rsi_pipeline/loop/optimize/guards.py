"""Refuses an edit before anything is spent on it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache

from rsi_pipeline._util.text import whole_line
from rsi_pipeline._util.words import words
from rsi_pipeline.core.lines import lines_in
from rsi_pipeline.core.locks import Locks
from rsi_pipeline.core.prompts import placeholders
from rsi_pipeline.core.records import Rule
from rsi_pipeline.core.template_syntax import syntax_change, syntax_in
from rsi_pipeline.loop.optimize.user_data import UserData
from rsi_pipeline.loop.optimize.wording import Wording

LEAST_ROOM = 2000  # characters by which even a short prompt may grow: about 25 definitions
WORD = re.compile(r"[\w-]+")
UNFINISHED = (",", ":", "...", "…", "\uff0c", "\uff1a", "、", "\u060c")


class Guards:
    def __init__(
        self,
        baseline: str,
        max_growth: float,
        user_data: UserData,
        declined: Collection[Rule] = (),
        locked: Sequence[str] = (),
    ) -> None:
        """`declined` are the rules of proposals that a person closed or reverted."""
        self._baseline, self._copied = baseline, cache(user_data.copied)
        self._room = max(int(len(baseline) * max_growth), LEAST_ROOM)
        self._declined, self.user_data, self.locks = declined, user_data, Locks(locked, baseline)

    def refusal(self, wording: Wording, parent: Wording | None = None) -> str | None:
        """`parent` is what the last edit was made to, if the search has gone past the baseline."""
        prompt, rewordings = wording
        if self.locks.are_broken_by(prompt, rewordings):
            return "it changes a line that is locked"
        before, after = placeholders(self._baseline), placeholders(prompt)
        if before != after:
            changes = [f"drops {p}" for p in before - after] + [f"adds {p}" for p in after - before]
            return f"it changes the placeholders: {', '.join(changes)}"
        if change := syntax_change(self._baseline, prompt):
            return change
        if any(not new.strip() or syntax_in(old) != syntax_in(new) for _, old, new in rewordings):
            return "it empties a description, or changes its placeholders"
        today = "\n".join([self._baseline, *(each.old for each in rewordings)])
        if (growth := len(wording.text) - len(today)) > self._room:
            return f"it adds {growth:,} characters, and the growth limit is {self._room:,}"
        added, removed = _new_lines(today, wording.text), _new_lines(wording.text, today)
        if words(added) == words(removed):
            return "it changes nothing"
        if name := _respelt(removed, added):
            return f"it changes the name {name}"
        if _only_repeats(parent.text if parent else today, wording.text):
            return "it only repeats a line of the prompt"
        is_cut = added.rstrip().endswith(UNFINISHED) and not removed.rstrip().endswith(UNFINISHED)
        if re.search(r"</?think>", added) or is_cut:
            return "its text is unfinished"
        old = {line.text for line in lines_in(self._baseline)}
        wrapped = [line.text for line in lines_in(prompt) if line.text not in old]
        pieces = [*added.splitlines(), *map(whole_line, [*wrapped, *(r.new for r in rewordings)])]
        if kind := next(filter(None, map(self._copied, pieces)), None):
            return f"it copies {kind} from a user's trace"
        for rule in self._declined:
            own = words(_new_lines(rule.replaces, rule.text))
            if (
                own in words(added)
                if own
                else words(_new_lines(rule.text, rule.replaces)) in words(removed)
            ):
                return "a person closed or reverted a proposal with this edit"
        return None


def _only_repeats(before: str, after: str) -> bool:
    """`lines_in` sees past numbers and wrapping, but only the plain rows have headings and tags."""
    for split in (str.splitlines, lambda text: [line.text for line in lines_in(text)]):
        old, new = (Counter(filter(None, map(words, split(text)))) for text in (before, after))
        if (added := new - old) and added.keys() <= old.keys():
            return True
    return False


def _new_lines(before: str, after: str) -> str:
    return "\n".join(Counter(after.splitlines()) - Counter(before.splitlines()))


def _respelt(removed: str, added: str) -> str:
    """A name in code, such as a tool's, that the new lines have only in another spelling."""
    now = {word: word.replace("_", "").replace("-", "").lower() for word in WORD.findall(added)}
    names = (word for word in WORD.findall(removed) if re.search(r"\w_\w|[a-z][A-Z]", word))
    gone = (name for name in names if name not in now)
    return next((name for name in gone if name.replace("_", "").lower() in now.values()), "")
