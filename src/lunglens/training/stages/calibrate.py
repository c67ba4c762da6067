"""The stage that sets probabilities, threshold and band on the harder validation."""

import logging

from lunglens.evaluation.calibration import fit_calibration
from lunglens.model.calibration import Share
from lunglens.model.network import Network
from lunglens.training.run import Run, Stage
from lunglens.training.validation import score_graphs

log = logging.getLogger(__name__)


class Calibrate(Stage, frozen=True, kw_only=True):
    """It scores the exported graphs, so that what is calibrated is what will run."""

    sensitivity: Share | None = None
    """Unset, the threshold gives the best balanced accuracy."""
    confident_accuracy: Share = 0.98
    """What the films outside the uncertain band must reach."""

    def export(self, run: Run) -> None:
        outputs = score_graphs(run, Network.open(run.folder, run.spec["head"]))
        calibration = fit_calibration(outputs, self.sensitivity, self.confident_accuracy)
        log.info(
            "Threshold %.3f; uncertain from %.3f to %.3f",
            calibration.threshold,
            *calibration.uncertain_band,
        )
        run.spec["calibration"] = calibration
