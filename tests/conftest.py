import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from pydicom.data import get_testdata_file

import lunglens
from lunglens.images.reading import read_radiograph

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"  # the workers share the cores


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["LUNGLENS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    """The folder of real X-rays that docs/development.md describes."""
    if not os.environ.get("LUNGLENS_DATA"):
        pytest.skip("needs real X-rays: set LUNGLENS_DATA (see docs/development.md)")
    return Path(os.environ["LUNGLENS_DATA"]).resolve()


@pytest.fixture(scope="session")
def model():
    return lunglens.load_model()


@pytest.fixture(scope="session")
def rg1():
    """A real adult chest film: 15 bit, MONOCHROME1."""
    return get_testdata_file("RG1_UNCR.dcm", download=False)


@pytest.fixture(scope="session")
def chest(rg1):
    """That film as 8-bit pixels, about 900 across."""
    pixels = np.asarray(read_radiograph(rg1, side=900).image)
    return pixels[:976, :920]


@pytest.fixture(scope="session")
def opacity(data, model):
    """A real film on which the shipped model finds one region."""
    films = model.predict_many(sorted((data / "rsna-dicom").iterdir()))
    return Path(next(f.source for f in films if f.positive and len(f.regions) == 1))


@pytest.fixture(scope="session")
def children(data):
    """Real films from Kermany's training folder, one a patient, by class."""
    train = data / "kermany" / "train"
    patterns = {
        "normal": "NORMAL/IM-*",
        "bacterial": "PNEUMONIA/*bact*",
        "viral": "PNEUMONIA/*vir*",
    }
    return {name: sorted(train.glob(pattern))[::14][:40] for name, pattern in patterns.items()}
