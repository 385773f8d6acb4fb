"""A prompt that is one string of a Python file. An edit leaves every other byte as it was."""

import ast
import re
import warnings
from dataclasses import dataclass

from rsi_pipeline._util.errors import RsiError

BOM = "\ufeff"
LITERAL = re.compile(r"""(?s)([rRuU]?)("{3}|'{3}|"|')((?:\\.|(?!\2)[^\\])*)\2""")
# One character of a literal's source, or one escape.
PIECE = re.compile(r"(?s)\\(?:N\{.*?\}|x..|u.{4}|U.{8}|[0-7]{1,3}|\r\n|.)|\r\n|.")


@dataclass(frozen=True)
class Constant:
    file: str
    path: str  # NAME, or Class.NAME

    def read(self, text: str) -> str:
        return _value(self._literal(text)[0])

    def write(self, text: str, value: str) -> str:
        old = self._literal(text)
        newline = "\r\n" if "\r\n" in text else "\n"
        for literal in (_respelled(old, value, newline), repr(value)):
            new = text[: old.start()] + literal + text[old.end() :]
            try:
                if self.read(new) == value and self._literal(new)[0] == literal:
                    return new
            except RsiError:
                continue  # a raw string cannot hold every text
        raise self._refusal("cannot be changed alone")

    def _literal(self, text: str) -> re.Match[str]:
        node, start = self._assigned(text), len(BOM) * text.startswith(BOM)
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            lines = text[start:].encode().splitlines(keepends=True)  # ast counts bytes
            before = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
            start += len(before.decode())
            found = LITERAL.match(text, start)
            if found and _value(found[0]) == node.value:
                return found
        raise self._refusal("is not one plain string, but an f-string, a call or strings joined")

    def _assigned(self, text: str) -> ast.expr | None:
        try:
            body = _parsed(text.removeprefix(BOM)).body
        except (SyntaxError, ValueError) as error:
            raise RsiError(f"{self.file} cannot be read: {error}. Mend it.") from error
        *classes, name = self.path.split(".")
        for outer in classes:
            named = (node for node in body if isinstance(node, ast.ClassDef) and node.name == outer)
            body = [statement for node in named for statement in node.body]
        scopes = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
        stores = [
            statement
            for statement in body
            if not isinstance(statement, scopes)
            for node in ast.walk(statement)
            if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)
        ]
        if not stores:
            raise RsiError(f"{self.file} assigns no {self.path}. Check `prompt` in agent.yaml.")
        if stores[1:] or not isinstance(stores[0], ast.Assign | ast.AnnAssign):
            raise self._refusal("is assigned more than once, or under a condition")
        return stores[0].value

    def _refusal(self, why: str) -> RsiError:
        return RsiError(
            f"{self.path} in {self.file} {why}, so it cannot be edited safely. Assign the prompt "
            "once, as one triple-quoted string, and fill or trim it where it is used."
        )


def _parsed(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # such as for unknown escapes in the file
        return ast.parse(source)


def _value(literal: str) -> str:
    return ast.literal_eval(_parsed(literal).body[0].value)  # type: ignore[attr-defined]


def _respelled(old: re.Match[str], value: str, newline: str) -> str:
    """Each line that stays keeps its spelling, escapes and all."""
    prefix, quote, body = old.groups()
    ending = newline if len(quote) == 3 else r"\n"
    if prefix.lower() == "r":
        return prefix + quote + value.replace("\n", ending) + quote
    spellings: dict[str, list[tuple[str, str]]] = {}
    line = spelled = ""
    for piece in [*PIECE.findall(body), ""]:
        meaning = _value(f'"""{piece}"""') if piece[1:] else piece
        if meaning == "\n" or not piece:
            spellings.setdefault(line, []).append((spelled, piece or ending))
            line = spelled = ""
        else:
            line, spelled = line + meaning, spelled + piece
    lines = [
        spellings[line].pop(0) if spellings.get(line) else (_escaped(line, quote), ending)
        for line in value.split("\n")
    ]
    body = "".join(spelled + end for spelled, end in lines[:-1]) + lines[-1][0]
    return prefix + quote + body + quote


def _escaped(line: str, quote: str) -> str:
    text = "".join(c if c.isprintable() and c != "\\" else repr(c)[1:-1] for c in line)
    clashing = quote if len(quote) == 1 else rf"{quote[0]}(?={quote[0]}|$)"
    return re.sub(clashing, rf"\\{quote[0]}", text)
