"""Values that are not redacted, however they are written."""

from collections.abc import Iterable, Sequence

from rsi_pipeline.sdk.redaction.numbers import PHONE_IN_FIELD, national
from rsi_pipeline.sdk.redaction.pattern import Pattern, replaced
from rsi_pipeline.sdk.redaction.stand_ins import PHONE, SECRET


class Kept:
    def __init__(
        self, patterns: Sequence[Pattern], listed: Iterable[str], texts: Iterable[str] = ()
    ) -> None:
        self.values: dict[tuple[str, str], str] = {}  # by kind and plain form
        self._listed = set(listed)

        def note(pattern: Pattern, value: str) -> str:
            if pattern.kind != SECRET or value in self._listed:
                self.values.setdefault((pattern.kind, pattern.plain_form(value)), value)
            return f"[{pattern.kind}_0000]"  # so that no later pattern takes a part of it

        for text in (*sorted(self._listed), *texts):
            replaced(text, patterns, note)
        self._at_home = {national(plain) for kind, plain in self.values if kind == PHONE}

    def has(self, kind: str, plain: str) -> bool:
        if (kind, plain) in self.values or plain in self._listed:
            return True
        if kind != PHONE:
            return False
        is_listed = any(PHONE_IN_FIELD.plain(value) == plain for value in self._listed)
        is_abroad = bool(self._at_home) and (kind, national(plain)) in self.values
        return is_listed or is_abroad or plain in self._at_home
