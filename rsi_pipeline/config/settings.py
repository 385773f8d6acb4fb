"""Reads a YAML file into a pydantic model, with errors that a person can act on."""

import codecs
import difflib
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from rsi_pipeline._util.errors import BadFile

UTF_8 = "UTF-8"


def known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"'{name}' is no encoding; name one such as cp1252 or utf-16") from None
    return UTF_8 if codecs.lookup(name).name.startswith("utf-8") else name


def _is_address(url: str) -> str:
    if not re.match(r"https?://[^/@\s]+(/|$)", url):
        raise ValueError("write it as https://HOST/PATH, with no password in it")
    return url


def compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"the regular expression is invalid: {error}") from error
    return pattern


def _as_a_shell_splits_it(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


FieldName = Literal[
    "id",
    "subject",
    "time",
    "input",
    "output",
    "messages",
    "steps",
    "history",
    "error",
    "tokens",
    "reference",
    "feedback",
    "prompt",
    "prompt_version",
]
Regex = Annotated[str, AfterValidator(compiles)]
Command = Annotated[
    list[str],
    Field(min_length=1),
    BeforeValidator(_as_a_shell_splits_it, json_schema_input_type=list[str] | str),
]
Encoding = Annotated[str, AfterValidator(known_encoding)]
Address = Annotated[str, AfterValidator(_is_address)]
Variable = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]  # of the environment


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                wanted = str(key).lower()
                nearest = difflib.get_close_matches(wanted, cls.model_fields, 1, 0)[0]
                for section, field in cls.model_fields.items():  # it may belong in a section
                    if wanted in getattr(field.annotation, "model_fields", ()):
                        nearest = f"{section}.{wanted}"
                raise ValueError(f"unknown key '{key}'; did you mean '{nearest}'?")
        return data


class Shorthand(Settings):
    """May be written as a string, which is then its first key's value."""

    @model_validator(mode="before")
    @classmethod
    def _first_key_alone(cls, value: Any) -> Any:
        return {next(iter(cls.model_fields)): value} if isinstance(value, str) else value

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        return {"anyOf": [{"type": "string"}, handler(schema)]}


S = TypeVar("S", bound=Settings)


def read_text(path: Path) -> str:
    try:
        return decoded(path.read_bytes(), path)
    except OSError as error:
        raise BadFile(f"{path}: {error.strerror}. Check the path.") from error


def decoded(
    data: bytes, path: Path, encoding: str = UTF_8, advice: str = "Save it as UTF-8"
) -> str:
    """Never guesses the encoding, because a wrong guess would garble text silently."""
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadFile(f"{path}, line {line}: it is not valid {encoding}. {advice}.") from error


def database_url(url: str) -> str:
    """Names the driver that dagster-postgres brings; SQLAlchemy would look for another."""
    return re.sub(r"^postgres(ql)?://", "postgresql+psycopg2://", url)


class _EachKeyOnce(yaml.SafeLoader):
    """Refuses a key that is given twice. PyYAML would silently keep the last."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        # Here a mapping is still as it was written: a key may override one that is merged in.
        node = super().compose_mapping_node(anchor)
        lines: dict[Any, int] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag in self.yaml_constructors:
                spellings = key.value, self.construct_object(key)  # 1 is both "1" and 0x1
                if first := next(filter(None, map(lines.get, spellings)), None):
                    problem = f"the key '{key.value}' is given twice, here and on line {first}"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                lines |= dict.fromkeys(spellings, key.start_mark.line + 1)
        return node


def parse_yaml(text: str) -> Any:
    """Parses YAML that a person wrote, and refuses repeated keys."""
    return yaml.load(text, _EachKeyOnce)


def load_yaml(path: Path, model: type[S]) -> S:
    try:
        data = parse_yaml(read_text(path)) or {}
        return model.model_validate(data, context={"file": path.resolve()})
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadFile(f"{path}, line {line}: {error.problem}. Mend the YAML.") from error
    except ValidationError as error:
        raise BadFile(f"{path}: {explain(error)}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise BadFile(f"{path}: {error}. Mend the YAML.") from error


def explain(error: ValidationError) -> str:
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"][:6]))
    return f"{place}{': ' if place else ''}{first['msg'].removeprefix('Value error, ')}"
