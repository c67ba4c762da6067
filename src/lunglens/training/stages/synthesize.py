"""The stage that balances the classes with synthetic films."""

import hashlib
import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
import torch
from accelerate import PartialState
from msgspec import Meta
from PIL import Image
from safetensors.torch import load, save

from lunglens.arrays import Pixels
from lunglens.datasets.dataset import Sample
from lunglens.datasets.identity import Identity
from lunglens.images.views import resample
from lunglens.reports.png import save_png
from lunglens.training.cache import key_of
from lunglens.training.films import Film
from lunglens.training.loop import Count, Schedule, fit
from lunglens.training.run import Run, Stage
from lunglens.training.synthesis.cyclegan import CycleGAN
from lunglens.training.synthesis.gan import Gan
from lunglens.training.synthesis.quality import Yardstick
from lunglens.training.synthesis.sampling import Harvest, shortfall
from lunglens.training.synthesis.stylegan import StyleGAN

log = logging.getLogger(__name__)

SHEETS = "sheets"


class Synthesize(Stage, frozen=True, kw_only=True):
    method: Literal["stylegan", "cyclegan"] = "stylegan"
    size: Literal[32, 64, 128, 256, 512] = 128
    width: Annotated[int, Meta(ge=4, le=128)] = 8
    """Channels at the finest level."""
    mapping_layers: Count = 3
    """Of the StyleGAN."""
    blocks: Count = 6
    """Of the CycleGAN."""
    schedule: Schedule = Schedule(
        epochs=16, batch_size=8, learning_rate=2.5e-3, weight_decay=0, momentum=0, decay="none"
    )

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> Self:
        if given.get("method") != "cyclegan":
            return cls()
        schedule = Schedule(
            epochs=16, batch_size=8, learning_rate=4e-4, weight_decay=0, momentum=0.5
        )
        return cls(width=16, schedule=schedule)

    def transform(self, run: Run) -> None:
        if not (wanted := shortfall(run)):
            log.info("The classes are balanced already, so nothing is synthesized")
            return

        def gather() -> bytes:
            harvest = Harvest(run, self.trained(run, run.scratch / SHEETS))
            made = [(label, _store(run, pixels)) for label, pixels in harvest.gather(wanted)]
            log.info("%s", harvest)
            return msgspec.json.encode(made)

        listing = run.cached(key_of("harvest", self._key(run), wanted), gather)
        if not (listed := msgspec.json.decode(listing)):
            log.warning("No synthetic film is usable: the generator needs more films or epochs")
        identity = Identity(fingerprint=b"", synthetic=True)
        for label, key in listed:
            run.films.append(Film(Sample(Path("synthetic"), label), 0, key, identity, None, ()))

    def trained(self, run: Run, sheets: Path) -> Gan[Any]:
        """Train the generator, unless the cache has it for these films and settings."""
        torch.manual_seed(run.seed)
        gan: Gan[Any]
        if self.method == "cyclegan":
            gan = CycleGAN(run, self.size, self.width, self.blocks)
        else:
            gan = StyleGAN(run, self.size, self.width, self.mapping_layers)
        weights = run.trained("generator", self._key(run), partial(self._train, gan, sheets))
        gan.average.to(PartialState().device).load_state_dict(load(weights))
        return gan

    def _key(self, run: Run) -> str:
        films = [(f.key, f.sample.label, f.split) for f in run.real("train") + run.real("val")]
        return key_of("generator", self, run.seed, run.classes, films)

    def _train(self, gan: Gan[Any], sheets: Path, checkpoint: Path) -> bytes:
        yardstick = Yardstick(gan.run, gan.side)

        def judge() -> float:
            number = len(list(sheets.glob("*.png"))) + 1
            save_png(gan.sheet(), sheets / f"{number:03}.png", drawing=True)
            return yardstick.distance(gan.sample(yardstick.labels, 1))

        log.info("Its validation loss is KID, and its sample sheets go to %s", sheets)
        gan.judge = judge
        fit(gan.network, gan, self.schedule, checkpoint)
        return save(gan.average.state_dict())


def _store(run: Run, pixels: Pixels) -> str:
    """Put a synthetic film's view in the cache, and give its key."""
    settings = run.preprocessor.settings
    key = key_of("synthetic", hashlib.sha256(pixels.tobytes()).hexdigest(), settings.view_size)
    view = resample(Image.fromarray(pixels), settings.view_size, method="bicubic")
    run.cache.fetch(key, lambda: {"pixels": view})
    return key
