"""The kinds of model that federate."""

from lunglens.federation.learners.backbone import Backbone
from lunglens.federation.learners.edlnet import HingeHead
from lunglens.federation.learners.learner import Learner
from lunglens.federation.plan import Plan
from lunglens.training.run import Run


def learner_for(plan: Plan, run: Run) -> Learner:
    return (Backbone if "classify" in plan.recipe else HingeHead)(plan, run)
