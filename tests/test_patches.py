"""Clearing stray patches from a lung mask."""

import cv2
import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from skimage.measure import label

from lunglens.model.patches import LEAST_SECOND, keep_two_lungs


@given(st.integers(0, 2**32), st.integers(5, 50), st.integers(5, 50))
def test_the_two_largest_patches_are_scikit_image_s(seed, rows, columns):
    logits = cv2.resize(np.random.default_rng(seed).normal(-0.5, 1, (7, 7)), (columns, rows))
    patches = label(logits > 0, connectivity=1)
    sizes = np.bincount(patches.ravel(), minlength=4)[1:]
    first, second, third = np.sort(sizes)[::-1][:3]
    assume(second > third)
    wanted = 1 + np.flatnonzero(sizes >= max(second, LEAST_SECOND * first))
    kept = keep_two_lungs(logits)
    assert np.array_equal(kept > 0, np.isin(patches, wanted))
    assert np.array_equal(kept[kept > 0], logits[kept > 0])


def test_an_empty_mask_stays_empty():
    assert (keep_two_lungs(np.full((4, 4), -1.0)) < 0).all()


def test_the_arms_of_a_broad_chest_are_not_in_its_crop(data, model):
    film = data / "rsna-dicom" / "000db696-cf54-4385-b10b-6b16fbb3f985.dcm"
    assert model.read(film).examination.anatomy.lungs.box.width < 0.7
