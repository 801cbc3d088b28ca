"""A fitted model before its threshold is selected and its promotion is evaluated."""

from dataclasses import dataclass

from skewline.learn.predictors import FloatArray
from skewline.trainer.training.learners import FittedLearner
from skewline.trainer.training.training_set import TrainingSet


@dataclass(frozen=True)
class CandidateModel:
    learner: FittedLearner
    training_set: TrainingSet
    sample_margins: FloatArray
    """The learner's margin for each event of the uniform sample."""
    hidden_layer_label_count: int
    """The label count at which the ELM's hidden layer was generated."""

    @property
    def is_trained(self) -> bool:
        """Whether the learner was fitted on enough fraud labels to flag events."""
        return self.training_set.has_enough_frauds
