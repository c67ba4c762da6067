"""Count the labels that change when a data set's films are exported differently."""

import io
from pathlib import Path

import typer
from PIL import Image, ImageOps

import lunglens
from lunglens.datasets.loading import load_dataset
from lunglens.evaluation.scoring import choose_samples
from lunglens.images.radiograph import MAX_PIXELS
from lunglens.images.reading import read_radiograph


def gamma(image: Image.Image, power: float) -> Image.Image:
    return image.point(lambda level: round(255 * (level / 255) ** power))


def jpeg(image: Image.Image, quality: int) -> bytes:
    image.save(content := io.BytesIO(), "JPEG", quality=quality)
    return content.getvalue()


CHANGES = {
    "halved contrast": lambda image: image.point(lambda level: 64 + level // 2),
    "gamma 0.7": lambda image: gamma(image, 0.7),
    "gamma 1.4": lambda image: gamma(image, 1.4),
    "JPEG quality 40": lambda image: jpeg(image, 40),
    "black 10% border": lambda image: ImageOps.expand(image, image.width // 10, 0),
    "white 10% border": lambda image: ImageOps.expand(image, image.width // 10, 255),
}


def main(data: Path, model: Path | None = None, split: str = "test") -> None:
    """A film that is refused only after the change counts as changed."""
    reader = lunglens.load_model(model)
    paths = [sample.path for sample in choose_samples(load_dataset(data), split, seed=0)]
    labels = {p.source: p.label for p in reader.predict_each(paths) if p.label}
    for name, change in CHANGES.items():
        found = reader.predict_each(
            change(read_radiograph(path, MAX_PIXELS).image) for path in labels
        )
        changed = sum(p.label != label for p, label in zip(found, labels.values(), strict=True))
        print(f"{name:18}{changed:4} of {len(labels)}  {changed / len(labels):.1%}")


if __name__ == "__main__":
    typer.run(main)
