"""Memoizes `fit_learner`, because many tests begin with the same seeded sequence of fits."""

import copy
import hashlib
import pickle

from skewline.trainer.training.learners import fit_learner

_learners_by_digest = {}


def fit_learner_with_cache(*arguments):
    """The key covers every argument, including the training set and the seed."""
    digest = hashlib.sha256(pickle.dumps(arguments)).digest()
    if digest not in _learners_by_digest:
        _learners_by_digest[digest] = fit_learner(*arguments)
    return copy.deepcopy(_learners_by_digest[digest])
