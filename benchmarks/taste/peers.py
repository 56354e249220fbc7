"""Collaborative filters as contestants. ALS and kNN need `implicit`."""

from dataclasses import dataclass
from warnings import catch_warnings

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from stream.offline.simulation.contestants import BestSellers

_DAY_S = 86400
_EASE_ITEMS = 4_000  # the most popular, as its cost goes by the cube of their number


@dataclass
class Filter(BestSellers):
    """Fits a matrix of users and items each round, and scores a user's history as it is now.

    A visit's weight halves every `half_life_days`, and that of an item in a user's history after
    every `memory` later ones. Best sellers break ties, as for a new user.
    """

    memory: float = np.inf

    def begin(self, known: int, items: int) -> None:
        super().begin(known, items)
        visits, users = self.visits, {}
        own, lengths = visits.items[:known], [len(each) for each in visits.items[:known]]
        rows = [
            users.setdefault(user or n, len(users))
            for n, user in enumerate(visits.user_ids[:known])
        ]
        weights = np.exp2(
            (visits.times[:known] - visits.times[known - 1]) / _DAY_S / self.half_life_days
        )
        cells = np.repeat(weights, lengths), (np.repeat(rows, lengths), np.concatenate(own))
        matrix = sparse.csr_matrix(cells, (len(users), items), np.float32)
        matrix.data = np.log1p(matrix.data)
        self.fit(matrix)
        recent = BestSellers(visits, 1)
        recent.begin(known, items)
        self._ties = 1e-6 * recent.sales / recent.sales.max()

    def scores(self, visit: int) -> np.ndarray:
        had, places = np.unique(self.visits.before(visit), return_inverse=True)
        weights = np.bincount(places, np.exp2(-np.arange(len(places))[::-1] / self.memory))
        scores = self._ties + (self.predict(had, weights.astype("f4")) if len(had) else 0)
        scores[had if self.only_new else []] = -np.inf
        return scores

    def fit(self, matrix: sparse.csr_matrix) -> None:
        raise NotImplementedError

    def predict(self, had: np.ndarray, weights: np.ndarray) -> np.ndarray:
        raise NotImplementedError


@dataclass
class Knn(Filter):
    """`implicit`'s item-to-item cosine."""

    neighbours: int = 100

    def fit(self, matrix: sparse.csr_matrix) -> None:
        from implicit.nearest_neighbours import CosineRecommender

        model = CosineRecommender(self.neighbours, num_threads=1)
        with catch_warnings(action="ignore"):  # of a conversion that it makes itself
            model.fit(matrix.astype(float), show_progress=False)
        self._similar = model.similarity

    def predict(self, had: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._similar[had].T @ weights


@dataclass
class Als(Filter):
    """`implicit`'s alternating least squares. A user's factors are solved anew for each list."""

    factors: int = 64
    regularization: float = 10
    alpha: float = 5

    def fit(self, matrix: sparse.csr_matrix) -> None:
        from implicit.cpu.als import AlternatingLeastSquares

        model = AlternatingLeastSquares(
            self.factors, self.regularization, iterations=10, num_threads=1, random_state=0
        )
        matrix.data = 1 + self.alpha * matrix.data
        model.fit(matrix, show_progress=False)
        self._items = model.item_factors
        self._gram = self._items.T @ self._items + self.regularization * np.eye(self.factors)

    def predict(self, had: np.ndarray, weights: np.ndarray) -> np.ndarray:
        own, extra = self._items[had], self.alpha * weights
        user = np.linalg.solve(self._gram + own.T * extra @ own, (1 + extra) @ own)
        return self._items @ user.astype("f4")


@dataclass
class Ease(Filter):
    """Steck's (2019) linear autoencoder."""

    regularization: float = 300

    def fit(self, matrix: sparse.csr_matrix) -> None:
        self._kept = np.argsort(-np.asarray(matrix.sum(axis=0))[0])[:_EASE_ITEMS]
        self._places = np.full(matrix.shape[1], -1)
        self._places[self._kept] = np.arange(len(self._kept))
        kept, identity = matrix[:, self._kept], np.eye(len(self._kept), dtype="f4")
        inverse = cho_solve(
            cho_factor((kept.T @ kept).toarray() + self.regularization * identity), identity
        )
        self._weights = np.ascontiguousarray(identity - inverse / inverse.diagonal())

    def predict(self, had: np.ndarray, weights: np.ndarray) -> np.ndarray:
        scores, places = np.zeros(len(self._places)), self._places[had]
        scores[self._kept] = weights[places >= 0] @ self._weights[places[places >= 0]]
        return scores
