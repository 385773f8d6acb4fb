"""The `rsi` command. Each command imports what it needs, so that `--help` is quick."""

import errno
import sys

import typer

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import one_line
from rsi_pipeline.cli import (
    diagnose,
    follow,
    golden,
    ingest,
    judge,
    loop,
    onboarding,
    ops,
    reviews,
    triage,
    validate,
    web,
)

app = typer.Typer(
    help="Turns an agent's traces into a prompt edit whose gain is tested on held-out subjects.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    loop.demo,
    onboarding.init,
    onboarding.check,
    loop.run,
    validate.test,
    validate.comment,
    loop.fix,
    loop.backfill,
    diagnose.issues,
    diagnose.blame,
    follow.slope,
    follow.regressions,
    reviews.reviews,
    reviews.agreement,
    reviews.calibrate,
    ops.rename,
    ingest.inspect,
    judge.grade,
    web.report,
    web.ui,
    ingest.receive,
    web.mcp,
    ops.serve,
    ops.alerts,
):
    app.command()(command)
app.add_typer(golden.golden, name="golden")
app.add_typer(triage.triage, name="triage")
app.add_typer(ops.store, name="store")


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="rsi")
    except RsiError as error:
        sys.exit(f"Error: {one_line(str(error), 2000)}")
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = "Make room on the disk; finished work is kept" if is_full else "Check the path"
        sys.exit(f"Error: {error.filename or 'a file'}: {error.strerror or error}. {advice}.")
