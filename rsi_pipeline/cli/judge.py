"""The command that scores trace files."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from rsi_pipeline import config
from rsi_pipeline.cli import options
from rsi_pipeline.cli.options import ApiBase, Encoding, Fields, Files, Json, Model
from rsi_pipeline.cli.output import MOST_FAILURES, show, warn
from rsi_pipeline.config.settings import load_yaml
from rsi_pipeline.loop.judge.rubric import Rubric


def grade(
    files: Files,
    rubric: Annotated[Path, Option(metavar="FILE", help="The rubric.")],
    field: Fields = None,
    encoding: Encoding = None,
    votes: Annotated[int, Option(min=1, help="Judgments for each score by a model.")] = 3,
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Score trace files against a rubric. Needs no store, and no model unless the rubric does."""
    rules = load_yaml(rubric, Rubric)

    from rsi_pipeline.loop.ingest.readers.files import files_in, read_files, require_some
    from rsi_pipeline.loop.judge.grade import grade_traces

    paths = [path for given in files for path in files_in(given)]
    fields: dict[Any, str] = {**rules.fields, **options.fields_of(field)}
    traces, bad_rows = read_files(paths, fields, options.encoding_of(encoding))
    require_some(traces, bad_rows)
    warn(rows=bad_rows, most=None)
    judge = config.Model(name=model or config.LOCAL, api_base=api_base)
    graded = grade_traces(traces, rules, judge, votes)
    show(graded, as_json, "grades", graded=graded, most=MOST_FAILURES)
