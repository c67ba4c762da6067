"""How much longer a round takes than the sites' own compute, for `default`.

    python benchmarks/federate.py DATA

A real server and four site processes run on loopback, over TLS and with secure aggregation. DATA
is cut into the four sites. The second round is measured, since the first warms everything up.
"""

import csv
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

SITES = ("a", "b", "c", "d")
MEASURED = 2
PARTY = "--party"


def party(log: Path, arguments: list[str]) -> None:
    """Run the real command, and note the clock and the CPU time around the work of interest."""
    from lunglens.cli import main
    from lunglens.federation.progress import Progress
    from lunglens.federation.site import Site

    def timed(owner: type, name: str) -> None:
        work = getattr(owner, name)

        def wrapper(*given):
            began = time.time(), time.process_time()
            result = work(*given)
            step = getattr(given[1], "step", "saved")
            with log.open("a") as lines:
                print(json.dumps([step, *began, time.time(), time.process_time()]), file=lines)
            return result

        setattr(owner, name, wrapper)

    timed(Site, "contribute")
    timed(Site, "answer")
    timed(Progress, "write")
    sys.argv = ["lunglens", "federate", *arguments]
    main()


def write_manifests(data: str, folder: Path) -> None:
    from lunglens.datasets.loading import load_dataset

    patients = defaultdict(list)
    for sample in load_dataset(data).samples:
        if sample.split != "test":
            row = sample.path.resolve(), sample.label, sample.patient, "train"
            patients[sample.patient or sample.path].append(row)
    for place, name in enumerate(SITES):
        rows = [row for own in list(patients.values())[place :: len(SITES)] for row in own]
        with (folder / f"{name}.csv").open("w", newline="") as table:
            csv.writer(table).writerows([("image", "label", "patient", "split"), *rows])


def notes(folder: Path, name: str, step: str) -> list[list[float]]:
    """Give each such step's clock and CPU time at its start, and then at its end."""
    path = folder / f"{name}.notes"
    lines = path.read_text().splitlines() if path.exists() else []
    return [times for said, *times in map(json.loads, lines) if said == step]


def run(folder: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    kits = folder / "kits"
    # Variations are for the calibration at the end, and would only lengthen the preparation.
    plan = ["--sites", ",".join(SITES), "--address", address, "--set", "variations=1"]
    init = [sys.executable, "-m", "lunglens", "federate", "init", *plan, "--out", kits]
    subprocess.run(init, check=True, stdout=subprocess.DEVNULL)
    commands = {name: ["site", kits / "sites" / name, folder / f"{name}.csv"] for name in SITES}
    commands["server"] = ["server", kits / "server", "--out", folder / "model"]
    threads = max(len(os.sched_getaffinity(0)) // len(SITES), 1)
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "no_proxy": "127.0.0.1"}
    with ExitStack() as running:
        processes = []
        for name, arguments in commands.items():
            line = [sys.executable, __file__, PARTY, folder / f"{name}.notes", *arguments]
            processes.append(running.enter_context(subprocess.Popen(line, env=environment)))
            running.callback(processes[-1].kill)
        while len(notes(folder, "server", "saved")) < MEASURED:
            if any(process.poll() is not None for process in processes):
                sys.exit("a party has stopped")
            time.sleep(0.2)


def report(folder: Path) -> None:
    before, after = notes(folder, "server", "saved")[MEASURED - 2 : MEASURED]
    clock, used, computed, slowest = after[2] - before[2], after[3] - before[3], 0.0, 0.0
    for step in ("train", "validate"):
        spans = [notes(folder, name, step)[MEASURED - 1] for name in SITES]
        slowest += max(span[2] - span[0] for span in spans)
        computed += sum(span[3] - span[1] for span in spans)
    for name in SITES:
        first, last = notes(folder, name, "validate")[MEASURED - 2 : MEASURED]
        used += last[3] - first[3]
    print("|  | A round | The sites' own compute | Ratio |\n|---|---|---|---|")
    rows = {"Clock, against the slowest site": (clock, slowest), "CPU time": (used, computed)}
    for title, (whole, own) in rows.items():
        print(f"| {title} | {whole:.1f} s | {own:.1f} s | {whole / own:.2f} |")


if __name__ == "__main__":
    if sys.argv[1] == PARTY:
        party(Path(sys.argv[2]), sys.argv[3:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            write_manifests(sys.argv[1], Path(scratch))
            run(Path(scratch))
            report(Path(scratch))
