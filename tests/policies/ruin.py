"""Ways in which a step of the default policy could go wrong, by what the guard says of each."""

import numpy as np

from stream.policies.gaussian import Gaussian


def _fail(policy):
    policy.posteriors.mean[:] = 0
    np.linalg.cholesky(-np.eye(2))


RUINS = {
    "not finite": lambda policy: policy.posteriors.mean[0].fill(np.nan),
    "times a constant's": lambda policy: policy.posteriors.mean.fill(30),
    "LinAlgError": _fail,
}


def ruin_once(monkeypatch, ruin, step="update"):
    real = getattr(Gaussian, step)

    def ruined(policy, *arguments):
        monkeypatch.setattr(Gaussian, step, real)
        real(policy, *arguments)
        monkeypatch.setattr(policy, "update", lambda *_: None)  # or it would solve again
        RUINS[ruin](policy)

    monkeypatch.setattr(Gaussian, step, ruined)
