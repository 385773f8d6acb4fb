"""Says in which file, and on which of its lines, each suspect stands."""

import json
import re
from pathlib import Path

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.lines import Line
from rsi_pipeline.core.locks import Locks
from rsi_pipeline.core.records import Blame, Suspect
from rsi_pipeline.loop.publish import hosts


def placed(agent: Agent, home: Path, blame: Blame) -> Blame:
    prompt, locks = agent.config.prompts[blame.component], Locks(agent.config.locked, blame.prompt)

    def place(suspect: Suspect) -> Suspect:
        file, number = prompt.file, suspect.line
        if suspect.describes:
            file, tools = str(agent.config.tools), hosts.of_tools(agent, home)
            number = tools.line_of(suspect.describes)
        elif prompt.key:
            whole = hosts.of_file(agent, home, prompt.file, prompt.path).baseline()
            number = _within(whole, prompt.key, blame.prompt, suspect)
        return suspect.but(file=file, line=number, locked=locks.holds(line_of(suspect)))

    return blame.but(lines=list(map(place, blame.lines)))


def line_of(suspect: Suspect) -> Line:
    return Line(suspect.text, suspect.line, suspect.start, describes=suspect.describes)


def _within(file: str, key: str, prompt: str, suspect: Suspect) -> int:
    """In a file of code or data, the prompt may be indented, folded or escaped."""
    rows, at = [*prompt[: suspect.start].splitlines(), suspect.text.partition("\n")[0]], 0
    for name in key.split("."):  # an earlier prompt in the file may have the same lines
        own = re.compile(rf"(?<![\w-]){re.escape(name)}[\"']?\s*[:=\]]").search(file, at)
        at = own.end() if own else at
    for row in filter(None, map(str.strip, rows)):
        forms = row, json.dumps(row)[1:-1], json.dumps(row, ensure_ascii=False)[1:-1], row[:20]
        at = next((found for form in forms if (found := file.find(form, at)) >= 0), at)
    return file.count("\n", 0, at) + 1
