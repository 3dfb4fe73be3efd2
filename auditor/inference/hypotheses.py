"""What the test of each term of the mean asks of the coefficients."""

from dataclasses import dataclass

import numpy as np

from auditor.arrays import Floats, independent_columns
from auditor.model.expressions import Interaction
from auditor.model.mean_matrix import MeanMatrix


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """Independent combinations of the coefficients, one in each row of ``weights``, that a term's test sets to zero.

    Where ``is_type_three`` they are the term's own coefficients. Where the design does not determine those, they
    are what the term adds to all terms that do not contain it. An aliased term adds nothing, and has no rows.
    """

    term: Interaction
    weights: Floats
    is_type_three: bool

    @property
    def aliased(self) -> bool:
        """Whether none of the term's degrees of freedom survives the other terms."""
        return not len(self.weights)


def hypotheses(matrix: MeanMatrix) -> list[Hypothesis]:
    """Return the hypothesis of each term, in the order of the mean."""
    found = []
    for term, block in zip(matrix.mean.terms, matrix.blocks, strict=True):
        own = np.eye(matrix.width)[block]
        if not len(own) or matrix.is_estimable(own):
            found.append(Hypothesis(term, own, is_type_three=True))
        else:
            found.append(Hypothesis(term, _added_by(matrix, term, block), is_type_three=False))
    return found


def _added_by(matrix: MeanMatrix, term: Interaction, block: slice) -> Floats:
    columns, others = np.arange(matrix.width), np.ones(matrix.width, dtype=bool)
    for other, own in zip(matrix.mean.terms, matrix.blocks, strict=True):
        others[own] = not set(term) <= set(other)
    ordered = matrix.triangle[:, [*columns[others], *columns[block]]]
    kept = np.array(independent_columns(ordered), dtype=int)
    directions = np.linalg.qr(ordered[:, kept])[0][:, kept >= others.sum()]
    return np.asarray(directions.T @ matrix.triangle)


def aliased_with(matrix: MeanMatrix, term: Interaction) -> list[Interaction]:
    """Return the other terms whose columns make up those of an aliased one."""
    blocks = dict(zip(matrix.mean.terms, matrix.blocks, strict=True))
    others = {other: block for other, block in blocks.items() if not set(term) <= set(other)}
    rest = np.ones(matrix.width, dtype=bool)
    for other in blocks.keys() - others.keys():
        rest[blocks[other]] = False
    kept = np.flatnonzero(rest)[independent_columns(matrix.triangle[:, rest])]
    own, made_of = matrix.triangle[:, blocks[term]], np.zeros(matrix.width)
    if own.size and len(kept):
        parts = np.linalg.lstsq(matrix.triangle[:, kept], own, rcond=None)[0]
        made_of[kept] = np.abs(parts).max(axis=1) * np.linalg.norm(matrix.triangle[:, kept], axis=0)
    return [other for other, block in others.items() if made_of[block].max(initial=0) > 1e-6 * np.linalg.norm(own)]
