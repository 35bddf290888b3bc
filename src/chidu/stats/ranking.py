"""Ranking measures as trec_eval defines them. `hits` says, rank by rank, whether the chunk is relevant."""

import math
from collections.abc import Collection, Iterable, Sequence


def hits_by_id(retrieved: Iterable[str], relevant: Collection[str]) -> list[bool]:
    """Say for each retrieved id whether it is relevant. A repeated id counts once, at its first rank."""
    return [chunk_id in relevant for chunk_id in dict.fromkeys(retrieved)]


def reciprocal_rank(hits: Sequence[bool]) -> float:
    return 1 / (hits.index(True) + 1) if any(hits) else 0.0


def precision_at(hits: Sequence[bool], k: int) -> float:
    return sum(hits[:k]) / k


def recall_at(hits: Sequence[bool], k: int, relevant: int) -> float:
    return sum(hits[:k]) / relevant


def ndcg_at(hits: Sequence[bool], k: int, relevant: int) -> float:
    def gain(ranking: Sequence[bool]) -> float:
        return sum(1 / math.log2(rank + 1) for rank, hit in enumerate(ranking[:k], 1) if hit)

    return gain(hits) / gain([True] * relevant)


def precision_of_hits(hits: Sequence[bool]) -> float:
    """The mean of precision@k over the ranks k of the hits, in exact fractions so that it meets a pass mark exactly."""
    ranks = [rank for rank, hit in enumerate(hits, 1) if hit]
    common = math.lcm(*ranks)
    return sum(found * common // rank for found, rank in enumerate(ranks, 1)) / (common * len(ranks)) if ranks else 0.0
