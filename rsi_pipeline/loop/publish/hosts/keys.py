"""A prompt that is one key of a YAML or JSON file. An edit leaves every other byte as it was."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

import yaml

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.settings import parse_yaml
from rsi_pipeline.core.records import Candidate, Proposal, ProposalState
from rsi_pipeline.loop.publish.hosts.constants import BOM, Constant
from rsi_pipeline.loop.publish.hosts.host import Host, Submission


@dataclass(frozen=True)
class Key:
    file: str
    path: str

    def read(self, text: str) -> str:
        try:
            holder, last = self._place(self._load(text))
            if isinstance(value := holder[last], str):
                return value
        except (yaml.YAMLError, json.JSONDecodeError) as error:
            raise RsiError(f"{self.file} cannot be read: {error}. Mend it.") from error
        except (LookupError, TypeError, ValueError):
            pass
        raise RsiError(f"{self.file} has no text at {self.path}. Check `prompt` in agent.yaml.")

    def write(self, text: str, value: str) -> str:
        if self.read(text) == value:
            return text
        wanted = self._load(text)
        holder, last = self._place(wanted)
        holder[last] = value
        if node := self.node(text):
            start, end = node.start_mark.index, node.end_mark.index
            for written in _spellings(text[start:end], node.style, value):
                try:
                    if self._load(new := text[:start] + written + text[end:]) == wanted:
                        return new
                except (yaml.YAMLError, ValueError):
                    continue
        raise RsiError(
            f"{self.path} in {self.file} cannot be changed alone: perhaps an alias or a merge "
            "shares it with another key. Write the prompt out as a `|` block of its own."
        )

    def _load(self, text: str) -> Any:
        is_json = self.file.lower().endswith(".json")
        return json.loads(text.removeprefix(BOM)) if is_json else parse_yaml(text)

    def _place(self, data: Any) -> tuple[Any, Any]:
        for step in self.path.split("."):
            key = step if isinstance(data, dict) and step in data else int(step)
            holder, data = data, data[key]
        return holder, key

    def node(self, text: str) -> Any:
        # JSON is YAML, but for tabs and what YAML calls unprintable; the positions stay the same.
        is_json = self.file.lower().endswith(".json")
        node = yaml.compose(re.sub(r"[\t\x7f-\x9f]", " ", text) if is_json else text)
        for step in self.path.split("."):
            if isinstance(node, yaml.SequenceNode):
                node = node.value[int(step)]
            elif node:
                node = {key.value: inner for key, inner in node.value}.get(step)
        return node


def _spellings(old: str, style: str | None, value: str) -> list[str]:
    """The ways to write the value, those that give the smallest diff first."""
    quoted = json.dumps(value, ensure_ascii=old.isascii() and "\\u" in old)
    if style not in ("|", ">"):
        return [quoted, json.dumps(value)]
    newline = "\r\n" if "\r\n" in old else "\n"
    header, _, body = old.partition(newline)
    indent = re.search(r"(?m)^ *(?=\S)", body)
    lines = value.rstrip("\n").split("\n")
    block = newline.join((indent[0] if indent else "  ") + line if line else "" for line in lines)
    after = body[len(body.rstrip()) :].lstrip(" ")  # the blank lines before the next key
    comment = re.sub(r"^[|>][+\d-]*", "", header)
    headers = [header.replace(">", "|", 1), *(f"|{end}{comment}" for end in ("", "-"))]
    return [*(h + newline + block + after for h in headers), quoted + comment + after]


@dataclass(frozen=True)
class KeyInFile:
    host: Host
    key: Key | Constant

    def baseline(self) -> str:
        prompt = self.key.read(text := self.host.baseline())
        self.key.write(text, prompt + "\n- A rule.")  # fails early if no edit could be written
        return prompt

    def propose(self, submission: Submission) -> Proposal:
        return self.host.propose(replace(submission, candidate=self._whole(submission.candidate)))

    def state(self, candidate: Candidate, proposal: Proposal) -> ProposalState:
        return self.host.state(self._whole(candidate), proposal)

    def _whole(self, candidate: Candidate) -> Candidate:
        """The edit in today's file, so that a change to another key does not make it stale."""
        text = self.host.baseline()
        before, after = (self.key.write(text, v) for v in (candidate.baseline, candidate.prompt))
        return candidate.but(baseline=before, prompt=after)
