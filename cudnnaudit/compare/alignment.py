"""Pairs the items of two runs."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence

from cudnnaudit.compare.items import Item

Pair = tuple[Item | None, Item | None]


def pair(before: Sequence[Item], after: Sequence[Item]) -> list[Pair]:
    """By key; then by each weaker likeness, in order of execution."""
    partners: dict[int, Item] = {}
    left = list(after)
    for depth in range(-1, max((len(item.likenesses) for item in before), default=0)):
        waiting: dict[Hashable, deque[Item]] = defaultdict(deque)
        for item in left:
            waiting[_key(item, depth)].append(item)
        for index, item in enumerate(before):
            queue = waiting.get(key) if (key := _key(item, depth)) is not None else None
            if index not in partners and queue and not _contradict(item, queue[0]):
                partners[index] = queue.popleft()
        taken = set(map(id, partners.values()))
        left = [item for item in left if id(item) not in taken]
    # Of bare names only the order is known, which tells where the engines are otherwise laid out alike.
    places = [index for index in range(len(before)) if index not in partners]
    is_bare = not all(any(_key(item, 1) for item in side) for side in (before, after))
    is_alike = len(before) == len(after) and [id(after[index]) for index in places] == list(map(id, left))
    if is_bare and is_alike and all(item.likenesses for item in left):
        return [(item, partners.get(index, after[index])) for index, item in enumerate(before)]
    return [*((item, partners.get(index)) for index, item in enumerate(before)), *((None, item) for item in left)]


def _key(item: Item, depth: int) -> Hashable:
    return item.key if depth < 0 else item.likenesses[depth] if depth < len(item.likenesses) else None


def _contradict(one: Item, other: Item) -> bool:
    """Two exports number their nodes differently, so one name can mean two convolutions."""
    geometries = [item.likenesses[0] for item in (one, other) if item.likenesses and item.likenesses[0]]
    return len(set(geometries)) > 1
