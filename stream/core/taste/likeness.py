"""Each item's neighbours by what it is: the cosine of TF-IDF vectors, and of embeddings."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import numpy as np
from scipy import sparse

from stream.batch import Bools, Floats, Ints
from stream.compiling import compiled
from stream.core.catalogue import ADDRESSES
from stream.core.columns import categories
from stream.core.taste.neighbours import Neighbours, keep_heaviest
from stream.events import Attributes

_KEPT = 50  # neighbours of an item
_TERMS = 30  # of an item, the rarest that another has too
_SCANNED = 2_000  # of the items that have a term, so that a common one does not pair all with all
_CENTRED_FROM = 20  # embeddings. Those of many models all point much the same way.
_BLOCK_CELLS = 1 << 23
_WORD = re.compile(r"<[^<>]*>|&\w+;|(\w+)")  # the first two pass over HTML


def alike(
    attributes: Sequence[Attributes | None],
    embeddings: Sequence[bytes | None],
    active: Bools,
    text: Collection[str],
) -> Neighbours:
    """Return the active items that are most like each item. With both cosines, take their mean."""
    text = {*map(str.casefold, text)}
    vectors = _tf_idf([dict.fromkeys(_terms(own or {}, text)) for own in attributes])
    having = sparse.csr_array(vectors.T * active)
    having.eliminate_zeros()
    near, cosines = _nearest_embeddings(embeddings, active)
    items = np.zeros((len(active), _KEPT), np.int32)
    weights = np.zeros(items.shape, np.float32)
    _sum_cosines(_rows(vectors), _rows(having), near, cosines, items, weights)
    return Neighbours.of(items, weights / (2 if cosines.any() and vectors.nnz else 1))


def _terms(attributes: Attributes, text: Collection[str]) -> Iterator[object]:
    for name, value in attributes.items():
        for category in filter(None, categories(value)):
            if name.casefold() in text:
                yield from filter(None, _WORD.findall(category.casefold()))
            elif name.casefold() not in ADDRESSES:
                yield name, category


def _tf_idf(terms: Sequence[Collection[object]]) -> "sparse.csr_array[np.float32]":
    """Return each item's vector of unit length, less the terms that can match no other item's."""
    counts = Counter(term for own in terms for term in own)
    numbers = {term: number for number, term in enumerate(counts)}
    idf = np.log((len(terms) + 1) / np.fromiter(counts.values(), float))
    starts, columns, values = [0], [], []
    for own in terms:
        shared = sorted((t for t in own if counts[t] > 1), key=counts.__getitem__)[:_TERMS]
        kept = [numbers[term] for term in shared]
        length = np.linalg.norm(idf[kept + [numbers[term] for term in own if counts[term] == 1]])
        columns += kept
        values += (idf[kept] / length).tolist()
        starts.append(len(columns))
    return sparse.csr_array((values, columns, starts), (len(terms), len(counts)), np.float32)


def _nearest_embeddings(embeddings: Sequence[bytes | None], active: Bools) -> tuple[Ints, Floats]:
    """Return each item's nearest, and their cosines. Only the most usual length is read."""
    sizes = Counter(len(own) for own in embeddings if own)
    size = max(sizes, key=sizes.__getitem__, default=-1)
    rows = np.flatnonzero([len(own or b"") == size for own in embeddings])
    kept = min(
        _KEPT + 1, len(targets := np.flatnonzero(active[rows]))
    )  # one may be the item itself
    near, cosines = np.zeros((len(active), kept), np.int32), np.zeros((len(active), kept), "f4")
    if kept:
        vectors = np.stack(
            [np.frombuffer(embeddings[row] or b"", np.float32) for row in rows.tolist()]
        )
        vectors -= vectors.mean(axis=0) * (len(rows) >= _CENTRED_FROM)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-20)
        others, step = vectors[targets].T, max(_BLOCK_CELLS // len(targets), 1)
        for first in range(0, len(rows), step):
            block, own = vectors[first : first + step] @ others, rows[first : first + step]
            best = np.argpartition(block, -kept)[:, -kept:]
            near[own], cosines[own] = rows[targets[best]], np.take_along_axis(block, best, 1)
    return near, cosines


def _rows(matrix: "sparse.csr_array[np.float32]") -> Neighbours:
    return Neighbours(matrix.indptr.astype(int), matrix.indices.astype("i4"), matrix.data)


@compiled
def _sum_cosines(
    vectors: Neighbours,
    having: Neighbours,
    near: Ints,
    cosines: Floats,
    items: Ints,
    weights: Floats,
) -> None:
    sums, met = np.zeros(len(items), np.float32), np.empty(len(items) + 1, np.int32)
    for item in range(len(items)):
        count = 0
        for at in range(vectors.starts[item], vectors.starts[item + 1]):
            start, end = having.starts[vectors.items[at]], having.starts[vectors.items[at] + 1]
            # Each item starts after itself. Ties go to the first met, so all are in some list.
            place = start + np.searchsorted(having.items[start:end], item)
            for _ in range(min(end - start, _SCANNED)):
                place = place if place < end else start
                met[count] = other = having.items[place]
                count += sums[other] == 0
                sums[other] += vectors.weights[at] * having.weights[place]
                place += 1
        for other, cosine in zip(near[item], cosines[item]):  # noqa: B905, as numba has no `strict`
            if cosine > 0:
                met[count] = other
                count += sums[other] == 0
                sums[other] += cosine
        sums[item] = 0
        keep_heaviest(sums, met[:count], items[item], weights[item])
