"""What reruns show about the lines that may cause an issue."""

from typing import Literal

from pydantic import computed_field

from rsi_pipeline.core.records.base import Record


class Suspect(Record):
    """A line, and what happened when training cases were rerun without it."""

    file: str = ""
    line: int  # in the file, from 1
    text: str
    start: int = 0  # in the prompt
    describes: str = ""  # the tool or `tool.parameter`, if it is a description
    failures: int
    changed: int  # the failures that got another answer
    fixed: int  # those of them that came right
    passes: int = 0  # similar cases that the agent gets right
    broken: int = 0  # those of them that went wrong
    confident: bool = False
    doubt: str = ""  # why it is not proven
    contradicted: bool = False  # it is the line that the agent follows once the first is gone
    has_twin: bool = False  # it was dropped together with a line that leads to the same answer
    locked: bool = False

    @property
    def mends_most(self) -> bool:
        """Most of the failures come right without it."""
        return 2 * self.fixed > self.failures

    @computed_field  # type: ignore[prop-decorator]
    @property
    def evidence(self) -> str:
        if self.contradicted:
            return (
                f"Without it too, {self.changed} of the {self.failures} mended answers fail again."
            )
        harm = f", and {self.broken} of {self.passes} right ones go wrong" if self.passes else ""
        twin = " and a line that leads to the same answer" * self.has_twin
        doubt = f" It is not proven, since {self.doubt}." if self.doubt else ""
        return (
            f"Without it{twin}, {self.changed} of {self.failures} wrong answers change "
            f"({self.fixed} of them to the right one){harm}.{doubt}"
        )


class Blame(Record):
    dimension: str
    issue_id: str = ""
    component: str = ""
    prompt: str = ""  # the component's, as it was tested
    baseline: int = 0  # the position of the baseline that it was tested under
    finding: Literal["line", "conflict", "missing", "unknown"]
    reason: str
    lines: list[Suspect] = []  # the likeliest first

    @property
    def culprits(self) -> list[Suspect]:
        return [line for line in self.lines if line.confident and not line.contradicted]
