"""The command that scores trace files."""

from pathlib import Path
from typing import Annotated

import typer

from rsi_pipeline import config
from rsi_pipeline.cli import common
from rsi_pipeline.cli.common import (
    MOST_FAILURES,
    ApiBase,
    Fields,
    Json,
    Model,
    print_json,
    print_page,
    warn,
)
from rsi_pipeline.config.settings import load_yaml
from rsi_pipeline.loop.judge.rubric import Rubric


def grade(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Trace files or folders.")],
    rubric: Annotated[Path, typer.Option(metavar="FILE", help="The rubric.")],
    field: Fields = None,
    encoding: common.Encoding = None,
    votes: Annotated[int, typer.Option(min=1, help="Judgments for each score by a model.")] = 3,
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Score trace files against a rubric. Needs no store, and no model unless the rubric does."""
    rules = load_yaml(rubric, Rubric)

    from rsi_pipeline.loop.ingest.readers.files import files_in, read_files, require_some
    from rsi_pipeline.loop.judge.grade import grade_traces

    paths = [path for given in files for path in files_in(given)]
    traces, bad_rows = read_files(
        paths, {**rules.fields, **common.fields_of(field)}, common.encoding_of(encoding)
    )
    require_some(traces, bad_rows)
    warn([], bad_rows, most=None)
    judge = config.Model(name=model or config.LOCAL, api_base=api_base)
    graded = grade_traces(traces, rules, judge, votes)
    print_json(graded) if as_json else print_page("grades", graded=graded, most=MOST_FAILURES)
