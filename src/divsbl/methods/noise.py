"""The noise level for the methods that cannot learn their own.

With fewer measurements than unknowns, EM drives the noise of SBL and its relatives toward zero.
This estimate comes from cross-validating PC-SBL, the best predictor among them.
"""

from collections.abc import Iterator

import numpy as np

from divsbl._core import Design
from divsbl._typing import Array
from divsbl.methods.bayes._reweighting import PatternCoupled
from divsbl.methods.validation import SUSPECT, Validation

# No estimate goes lower, for a y of unit RMS: 140 dB.
LEAST = 1e-14
# Each round is some steps of PC-SBL, told a noise of SHARE of the last held-out error. A step
# moves the variances by about M / N times its stride, so a round has the inverse of that.
FEWEST_STEPS = 2
SHARE = 0.25
# The rounds end when two of them leave over SETTLED of that error. But a training error under
# INTERPOLATING of it means that the variances are still far too large, and have more to give.
SETTLED = 0.9
INTERPOLATING = 1e-3
ROUNDS = 100
# PC-SBL fits its own rows too well, which overstates its leverage. Measured over many kinds of
# problem, the noise is seldom far under this share of the held-out error.
LEAST_SHARE = 0.3


def estimate_noise(validation: Validation) -> float:
    """PC-SBL's estimate, in the solver's units.

    PC-SBL takes scattered entries for noise, so plain SBL and the Lasso check a high estimate. It
    takes a dense x for noise too, so the survey overrules one that is out of the question.
    """
    if validation.is_exact:
        return LEAST
    noise = _settled_noise(validation, coupling=1.0)
    if noise > SUSPECT:
        if validation.is_exact_by_lasso():
            return LEAST
        noise = min(noise, _settled_noise(validation, coupling=0.0))
    survey = validation.survey
    return max(survey.noise, LEAST) if noise > survey.ceiling else noise


def _settled_noise(validation: Validation, coupling: float) -> float:
    """Let the held-out error set the noise of the next fit, until that error stops falling.

    A fit of leverage h has errors near noise * (1 - h) on its own rows and noise / (1 - h) on
    others, so the estimate is the geometric mean of the two.
    """
    task, (M, N) = validation.task, validation.task.design.shape
    errors = [np.inf, 1.0]

    def path(design: Design, y: Array) -> Iterator[Array]:
        iteration = PatternCoupled(design, y, 1e-9, coupling)
        gamma, mean = iteration.gamma, iteration.posterior.mean
        gamma[:] = validation.survey.variance or design.shape[0] / design.shape[1]
        iteration.hasty, steps = True, max(int(N // M / iteration.longest_stride), FEWEST_STEPS)
        for _ in range(ROUNDS):
            iteration.noise = SHARE * errors[-1]
            task.run(iteration, iteration.n_iter + steps)
            yield mean

    noise = 0.0
    for held_out, training in validation.scores(path):
        least = min(held_out, errors[-1])
        noise = max(np.sqrt(least * training), LEAST_SHARE * least)
        if least < LEAST or (least > SETTLED * errors[-2] and training > INTERPOLATING * least):
            break
        errors.append(least)
    return float(np.clip(noise, LEAST, 1))
