"""The helper process behind `decoders`: it reads films until its input is closed."""

import faulthandler
import os
import pickle
import sys

from lunglens.errors import FilmError
from lunglens.images.radiograph import Radiograph
from lunglens.images.reading import Source, read_radiograph
from lunglens.memory import reuse_large_blocks

TIME_LIMIT = 120  # seconds for one request; a lossless 100-megapixel JPEG 2000 takes about 15


def main() -> None:
    reuse_large_blocks()
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # native decoders print as they please
    requests = os.fdopen(sys.stdin.fileno(), "rb")
    while requests.peek(1):
        sources, options = pickle.load(requests)
        faulthandler.dump_traceback_later(TIME_LIMIT, exit=True)
        answer = pickle.dumps([_read(source, *options) for source in sources])
        faulthandler.cancel_dump_traceback_later()
        answers.write(answer)
        answers.flush()


def _read(source: Source, *options: int) -> Radiograph | FilmError:
    try:
        return read_radiograph(source, *options)
    except FilmError as error:
        return error


if __name__ == "__main__":
    main()
