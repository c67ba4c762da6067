"""Time `lunglens serve` beside the command and the library, on a folder of full-size films."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from statistics import median, quantiles
from threading import Thread

import psutil
import typer

import lunglens
from lunglens.images.folders import walk
from lunglens.service.store.folder import Store
from lunglens.service.store.worklist import SPAN

LUNGLENS = str(Path(sys.executable).with_name("lunglens"))
CLIENTS = 16
ROUNDS = 5
BOUNDARY = os.urandom(16).hex()
HEADERS = {
    "Authorization": "Bearer benchmark",
    "Content-Type": f"multipart/form-data; boundary={BOUNDARY}",
}


class Service:
    def __init__(self, process: psutil.Popen, port: int, dicom_port: int) -> None:
        self.process, self.port, self.dicom_port = process, port, dicom_port

    def times(self, path: str, bodies: Iterator[bytes | None]) -> list[float]:
        """Be one client, until the bodies run out."""
        with closing(HTTPConnection("127.0.0.1", self.port)) as link:

            def ask(body: bytes | None) -> None:
                link.request("POST" if body else "GET", path, body, HEADERS)
                answer = link.getresponse()
                content = answer.read()
                assert answer.status == 200 and b'"status":"error"' not in content, content  # noqa: PT018

            return [seconds(ask, body) for body in bodies]

    def crowd(self, bodies: Iterable[bytes]) -> None:
        shared = iter(bodies)
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(self.times, ["/v1/predict"] * CLIENTS, [shared] * CLIENTS))

    def is_reading(self) -> bool:
        with closing(HTTPConnection("127.0.0.1", self.port)) as link:
            link.request("GET", "/metrics", headers=HEADERS)
            return b"\nlunglens_films_waiting 0" not in link.getresponse().read()

    def megabytes(self) -> float:
        tree = (self.process, *self.process.children(recursive=True))
        return sum(member.memory_info().rss for member in tree) / 1e6


@contextmanager
def serving(studies: int = 0, record: str = "") -> Iterator[Service]:
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder), studies, record)
        command = [LUNGLENS, "serve", "--port", "0", "--dicom-port", "0", "--data-dir", folder]
        environment = os.environ | {"LUNGLENS_TOKEN": "benchmark"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with psutil.Popen(command, env=environment, **pipes) as process:
            try:
                said = ""
                while "Open " not in said:
                    said += next(process.stdout)
                Thread(target=process.stdout.read, daemon=True).start()  # its log must not block
                ports = (re.findall(pattern, said)[0] for pattern in (r":(\d+)/", r"port (\d+)"))
                yield Service(process, *map(int, ports))
            finally:
                process.terminate()


def fill(folder: Path, studies: int, record: str) -> None:
    """Write rows with no files behind them, which the worklist does not open."""
    with closing(Store(folder)) as store, store.change() as change:
        for n in range(1, studies + 1):
            rank, name = n % 3, f"placeholder {n:06} id-{n:06} 2026-03-01 20260301"
            change.run(
                "INSERT INTO studies (key, name, patient_id, birth_date, sex, date, accession, "
                "search, received, lead, rank, place) "
                "VALUES (?, ?, '', '', '', '', '', ?, 0, ?, ?, ?)",
                *(n, name, name, n, rank, (rank + 1) * SPAN - n),
            )
            change.run(
                "INSERT INTO films (study, file, source, uid, facts, pixels, syntax, view, "
                "revision, for_pacs, status, record) "
                "VALUES (?, ?, '', ?, '', '', '', '', 0, 0, 'ok', ?)",
                *(n, n, n, record),
            )


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def form(film: str) -> bytes:
    start = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="film"\r\n\r\n'
    return start.encode() + Path(film).read_bytes() + f"\r\n--{BOUNDARY}--\r\n".encode()


def p95(times: list[float]) -> float:
    return quantiles(times, n=20)[-1]


def show(name: str, ours: float, base: float, target: str) -> None:
    print(f"{name:58}{ours:9.1f}{base:9.1f}{ours / base:8.2f}  {target}", flush=True)


def time_predictions(films: list[str], requests: int) -> None:
    model, bodies, share = lunglens.load_model(), list(map(form, films)), requests // ROUNDS
    command = [LUNGLENS, "predict", "--format", "jsonl", *islice(cycle(films), share)]
    with serving() as service:
        service.crowd(list(islice(cycle(bodies), 4 * CLIENTS)))
        turns, memory = [], []
        for _ in range(ROUNDS):  # the two take turns, so that a busy moment hits both
            theirs = seconds(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True))
            turns.append((seconds(service.crowd, list(islice(cycle(bodies), share))), theirs))
            memory.append(service.megabytes())
        ours, theirs = (share / median(times) for times in zip(*turns, strict=True))
        show(f"films/s: {CLIENTS} clients / the command", ours, theirs, "at least 0.6")
        show(f"MB: after {requests} requests / after {share}", memory[-1], memory[0], "level")

        model.predict(films[0])
        alone, inside = [], []
        for film, body in islice(cycle(zip(films, bodies, strict=True)), 200):
            alone += service.times("/v1/predict", iter([body]))
            inside.append(seconds(model.predict, film))
        limit = 2 * median(inside) + 0.02
        show(
            "ms: one client's p95 / (2 x in-process median + 20)",
            *ms(p95(alone), limit),
            "at most 1",
        )
        with ThreadPoolExecutor(1) as pool:
            lime = pool.submit(
                service.times, "/v1/explain?method=lime&samples=2048", iter(bodies[:1])
            )
            beside = service.times("/v1/predict", iter(lambda: lime.done() or bodies[0], True))
        same = service.times("/v1/predict", iter(bodies[:1] * 100))
        show("ms: one client's p95 beside LIME / alone", *ms(p95(beside), p95(same)), "")


def time_worklist(film: str) -> None:
    record = json.dumps(lunglens.load_model().predict(film).to_dict())
    with serving(100_000, record) as long, serving(1000, record) as short:
        for name, query, target in (
            ("the worklist opens", "", "at most 2"),
            ("its last group opens", "?group=negative&unconfirmed=true", ""),
            ("a search for one ID", "?search=id-000500", ""),
        ):
            turns = [
                [
                    median(one.times(f"/v1/studies{query}", iter([None] * 5)))
                    for one in (long, short)
                ]
                for _ in range(20)
            ]
            medians = map(median, zip(*turns, strict=True))
            show(f"ms: {name}, 100,000 studies / 1,000", *ms(*medians), target)


def ms(*times: float) -> list[float]:
    return [1000 * one for one in times]


def main(folder: Path, requests: int = 5000) -> None:
    """Print each figure, what it is set against, their ratio and its target."""
    films = list(walk(str(folder)))
    time_predictions(films, requests)
    time_worklist(films[0])


if __name__ == "__main__":
    typer.run(main)
