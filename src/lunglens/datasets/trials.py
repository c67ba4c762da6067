"""Cutting a data set down to a few films, for a trial run."""

import random
from collections import defaultdict
from dataclasses import replace

from lunglens.datasets.dataset import Dataset, Sample

TESTED = 64  # films


def thin(dataset: Dataset, most: int, seed: int) -> Dataset:
    """Keep as many films of each class, none of a patient who is for testing, and a few tests."""
    tests = [sample for sample in dataset.samples if sample.split == "test"]
    tested = {sample.patient for sample in tests} - {None}
    by_label = defaultdict(list)
    for sample in dataset.samples:
        if sample.split != "test" and sample.patient not in tested:
            by_label[sample.label].append(sample)
    rng, each = random.Random(seed), most // max(len(by_label), 1)
    kept = [s for group in by_label.values() for s in rng.sample(group, min(each, len(group)))]
    return replace(dataset, samples=kept + few_tests(tests))


def few_tests(samples: list[Sample]) -> list[Sample]:
    return samples[:: -(-len(samples) // TESTED) or 1]
