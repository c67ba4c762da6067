"""`lunglens predict`"""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, TextIO

import typer
from typer import Option

from lunglens.cli.options import Images, ModelFolder, Paths, Prevalence, needs
from lunglens.cli.outputs import output_names
from lunglens.errors import LunglensError
from lunglens.images import decoders
from lunglens.images.folders import walk


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    JSONL = "jsonl"
    CSV = "csv"


BY_SUFFIX = {".csv": Format.CSV, ".jsonl": Format.JSONL, ".json": Format.JSON}
NOT_WRITTEN = (".xls", ".xlsx", ".ods", ".tsv", ".pdf", ".docx", ".png", ".jpg", ".jpeg", ".dcm")
# How lunglens's own files start. A table to which someone has added a column is theirs.
RECORDS = re.compile(
    rb"source,status,reason,label,uncertain,summary,lung_share,(caution,)?"
    rb'(probability_[^,]*,|"probability_[^"]*",)+doubts,regions,model,model_hash\r?\n'
    rb'|(\[\n)?{"source": |\[$|Result +Pneumonia '
)
PAGE = re.compile(rb"<!doctype .*lunglens</title>", re.DOTALL)


def predict(
    paths: Paths,
    model_folder: ModelFolder = None,
    format: Annotated[Format | None, Option(help="By default a table, or as --out ends.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here, not to stdout.")] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page with overlays.")
    ] = None,
    dicom_out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write DICOM results for DICOM films.")
    ] = None,
    images: Images = True,
    prevalence: Prevalence = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Read the films on this Ray cluster.")
    ] = None,
) -> None:
    """Say whether films show pneumonia, where, and how sure that is.

    With --out, the same command again resumes a run that was stopped.
    """
    if out and report and out.resolve() == report.resolve():
        raise LunglensError("--out and --report name the same file")
    if out and out.suffix.lower() in (".html", ".htm"):
        raise LunglensError(f"--out writes records; for a page, give --report {out}")
    for output, own in ((out, RECORDS), (report, PAGE)):
        if output:
            _check_output(output, own, paths)
    films = _films(paths, outputs={path.resolve() for path in (out, report) if path})
    if dicom_out:
        with needs("serve"):
            from lunglens.reports.dicom.folder import write_dicom_results
        dicom_names = output_names(paths, dicom_out)
        films = filter(dicom_names.__contains__, films)  # not its own, from an earlier run
    if (first := next(films, None)) is None:
        raise LunglensError(f"there are no films in {', '.join(paths)}")
    decoders.warm_up()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin on our cores

    from lunglens.model.journal import Predict, journalled
    from lunglens.model.model import load_model
    from lunglens.progress import track
    from lunglens.reports.records import ENDINGS, WRITERS

    model = load_model(model_folder, prevalence)
    format = format or BY_SUFFIX.get(out.suffix.lower() if out else "", Format.TABLE)
    read: Predict = model.predict_each
    if ray:
        with needs("ray"):
            from lunglens.model import cluster
        cluster.connect(ray)
        read = partial(cluster.predict_on_cluster, model)
    kept, tally = [], Counter[str]()
    with journalled(read, out, model.id) as read:
        with _open(out) as stream:
            write, found = WRITERS[format](stream, model.spec.classes), read(chain([first], films))
            for prediction in found if stream.isatty() else track(found, None, "Films"):
                write(prediction)
                tally[prediction.label or prediction.status] += 1
                if report:
                    kept.append(prediction)
            stream.write(ENDINGS.get(format, ""))
        if report:
            from lunglens.reports.prediction_report import write_prediction_report

            write_prediction_report(model, kept, report, images)
        if dicom_out:
            write_dicom_results(model, dicom_names)
    if written := " and ".join(str(path) for path in (out, report, dicom_out) if path):
        counts = ", ".join(f"{count} {result}" for result, count in tally.most_common())
        typer.echo(f"{counts}; see {written}", err=True)
    raise typer.Exit(int("error" in tally))


def _films(paths: list[str], outputs: set[Path]) -> Iterator[str]:
    """Walk the paths, passing over this run's own output."""
    names = {output.name for output in outputs}
    for film in chain.from_iterable(map(walk, paths)):
        if not (Path(film).name in names and Path(film).resolve() in outputs):
            yield film


def _check_output(path: Path, own: re.Pattern[bytes], inputs: list[str]) -> None:
    """`--report *.dcm`, with the page's name forgotten, must not cost the first film."""
    if path.is_dir():
        raise LunglensError(f"{path} is a folder; name a file to write")
    if path.is_file():
        with path.open("rb") as file:
            if (start := file.read(8192)) and not own.match(start):
                raise LunglensError(
                    f"{path} exists and holds no earlier results; name another file to write"
                )
        if start and not any(map(os.path.exists, inputs)):
            raise LunglensError(f"{inputs[0]} does not exist, so {path} is left as it is")
        # A share that is not mounted leaves an empty folder.
        if empty := [folder for folder in inputs if not any(walk(folder))]:
            raise LunglensError(f"there are no films in {empty[0]}, so {path} is left as it is")
    if path.suffix.lower() in NOT_WRITTEN:
        raise LunglensError(
            f"{path} would not be what its name says. --out writes .csv, which spreadsheets open, "
            ".json, .jsonl or .txt; --report writes .html"
        )
    path.parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def _open(out: Path | None) -> Iterator[TextIO]:
    if out is None:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        yield sys.stdout
    else:
        with out.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
            yield stream
