"""Set lunglens up in .venv, on a machine that has only Python.

python3 tools/start.py demo    install the core and read a real film
python3 tools/start.py test    install everything and run the tests
"""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BIN = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
FIND_FILM = (
    "from pydicom.data import get_testdata_file as f; print(f('RG1_UNCR.dcm', download=False))"
)


def run(program: str, *arguments: str) -> None:
    if status := subprocess.call([BIN / program, *arguments], cwd=ROOT):
        sys.exit(status)


def install(*requirements: str) -> None:
    if not BIN.exists():
        venv.create(BIN.parent, with_pip=True)
    print("Installing into .venv ...", file=sys.stderr)
    run(
        "python", "-m", "pip", "install", "--quiet", "--constraint=requirements.lock", *requirements
    )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("task", choices=("demo", "test"))
    arguments, for_pytest = parser.parse_known_args()
    if arguments.task == "demo":
        install("--editable=.", "pydicom-data")
        film = subprocess.check_output([BIN / "python", "-c", FIND_FILM], text=True).strip()
        run("lunglens", "predict", film, "--report", str(BIN.parent / "demo.html"))
    else:
        install("--editable=.[dev]")
        run("python", "-m", "pytest", "-n", "2", "--dist", "loadfile", *for_pytest)


if __name__ == "__main__":
    main()
