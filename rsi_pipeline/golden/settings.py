"""How cases are made from known-good originals."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from rsi_pipeline.config.settings import Command, Regex, Settings
from rsi_pipeline.core.subjects import lottery
from rsi_pipeline.loop.judge.graders.validator import Validator

MOST_PLACES = 12  # that are tried for one rule in one original
Name = Annotated[str, Field(pattern=r"^\w[\w./@-]*$")]


class Change(Settings):
    find: Regex
    """A regular expression. `^` and `$` match at each line."""
    replace: str
    """What takes its place. `\\1` is the first group, and `\\n` a line break."""

    @model_validator(mode="after")
    def _fits_its_pattern(self) -> Self:
        try:
            re.sub(self.find, self.replace, "")
        except (re.error, IndexError) as error:
            raise ValueError(f"`replace` is invalid: {error}") from error
        return self

    @property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(self.find, re.MULTILINE)

    def applied(self, text: str, salt: str, place: str = "any") -> list[str]:
        """The text with the change made in one place, for each place, in a seeded random order."""
        plain, newline = text.replace("\r\n", "\n"), "\r\n" if "\r\n" in text else "\n"
        places = list(self.pattern.finditer(plain))
        places = {"first": places[:1], "last": places[-1:]}.get(place, places)
        places.sort(key=lambda match: lottery(salt, str(match.start())))
        made = (
            plain[: match.start()] + match.expand(self.replace) + plain[match.end() :]
            for match in places[:MOST_PLACES]
        )
        return [each.replace("\n", newline) for each in made if each != plain]


class Breaking(Settings):
    inject: list[Change] = Field(min_length=1)
    """Ways to break the rule. A case makes one of them, in one place."""
    variants: PositiveInt | None = None

    @model_validator(mode="before")
    @classmethod
    def _changes_alone(cls, value: Any) -> Any:
        if isinstance(value, dict) and not value.keys() & {"inject", "variants"}:
            value = [value]
        return {"inject": value} if isinstance(value, list) else value

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        whole = handler(schema)
        changes = handler.resolve_ref_schema(whole)["properties"]["inject"]
        return {"anyOf": [changes["items"], changes, whole]}


class Combination(Settings):
    rules: list[str] = Field(min_length=2)
    variants: PositiveInt | None = None


class EdgeCase(Settings):
    rules: list[str] = Field(min_length=1)
    place: Literal["any", "first", "last"] = "any"
    """Where in the file the violation goes."""
    prepare: Change | None = None
    """Made throughout the original first. It must stay clean, and is then the answer."""
    variants: PositiveInt | None = None


class Negative(Settings):
    inject: Change
    """Damages the file so that only a person can repair it."""
    claims: str
    """The code that the task names, where the validator reports nothing."""
    variants: PositiveInt | None = None


class Golden(Settings):
    originals: str = "originals"
    """A folder of files that the validator passes."""
    seed: int = 0
    variants: PositiveInt = 8
    """Cases for each rule, combination, edge case and negative case that gives no number."""
    validator: Validator | None = None
    """Default: the rubric's."""
    list_rules: Command | None = None
    """Prints the validator's rules, for the coverage report."""
    rules: dict[Name, Breaking] = Field(min_length=1)
    """By the validator's code."""
    combinations: list[Combination] = []
    edge_cases: dict[Name, EdgeCase] = {}
    negatives: dict[Name, Negative] = {}

    @model_validator(mode="after")
    def _names_its_own_rules(self) -> Self:
        for each in (*self.combinations, *self.edge_cases.values()):
            if unknown := sorted(set(each.rules) - self.rules.keys()):  # type: ignore[attr-defined]
                raise ValueError(f"{unknown[0]} is not under `rules`")
        names = [*self.rules, *self.edge_cases, *self.negatives]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"{twice} names two kinds of case")
        return self
