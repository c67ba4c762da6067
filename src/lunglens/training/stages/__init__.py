"""The stages that recipes are made of, by the name of their table in a recipe file."""

from lunglens.training.run import Stage
from lunglens.training.stages.calibrate import Calibrate
from lunglens.training.stages.classify import Classify
from lunglens.training.stages.edlnet import EDLNet
from lunglens.training.stages.enhance import Enhance
from lunglens.training.stages.ensemble import Ensemble
from lunglens.training.stages.extract import Extract
from lunglens.training.stages.segment import Segment
from lunglens.training.stages.suppress import Suppress
from lunglens.training.stages.synthesize import Synthesize
from lunglens.training.stages.teach import Teach
from lunglens.training.stages.xccnet import FitXCCNet

STAGES: dict[str, type[Stage]] = {
    "synthesize": Synthesize,
    "enhance": Enhance,
    "segment": Segment,
    "suppress": Suppress,
    "teach": Teach,
    "classify": Classify,
    "xccnet": FitXCCNet,
    "extract": Extract,
    "ensemble": Ensemble,
    "edlnet": EDLNet,
    "calibrate": Calibrate,
}

ENDINGS = (
    ("classify", "calibrate"),
    ("teach", "classify", "calibrate"),
    ("xccnet", "calibrate"),
    ("extract", "ensemble", "calibrate"),
    ("extract", "edlnet", "calibrate"),
)
