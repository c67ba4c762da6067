"""The `lunglens` command. Each subcommand imports what it needs only when it runs."""

import gc
import logging
import sys
from typing import Annotated

import typer
import typer.core

from lunglens.cli import (
    audit,
    calibrate,
    compare,
    evaluate,
    explain,
    federate,
    predict,
    prepare,
    serve,
    synthesize,
    train,
)
from lunglens.errors import LunglensError
from lunglens.memory import BATCHES, FILMS, reuse_large_blocks

typer.core.HAS_RICH = False  # Typer 0.20 would escape plain help as if it were markup

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local values, which may be patients' data
    rich_markup_mode=None,
)
for command in (
    predict.predict,
    explain.explain,
    prepare.prepare,
    audit.audit,
    train.train,
    evaluate.evaluate,
    calibrate.calibrate,
    compare.compare,
    synthesize.synthesize,
    serve.serve,
):
    app.command()(command)
app.add_typer(federate.app, name="federate")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"lunglens {version('lunglens')}")
        raise typer.Exit


@app.callback()
def _lunglens(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Read chest X-rays for pneumonia. Research software, not a cleared medical device."""
    trains = context.invoked_subcommand in ("train", "compare", "synthesize", "federate")
    reuse_large_blocks(BATCHES if trains else FILMS)


def main() -> None:
    log = logging.getLogger("lunglens")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app()
    except (LunglensError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
    finally:
        gc.freeze()  # a last collection would take a tenth of a short run
