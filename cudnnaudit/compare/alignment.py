"""Pairs the items of two runs, and finds how many steps each run took."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from fractions import Fraction
from math import gcd

from cudnnaudit.compare.items import Item

Pair = tuple[Item | None, Item | None]

_MOST = 0.8
_CANDIDATES = 20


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
    return [*((item, partners.get(index)) for index, item in enumerate(before)), *((None, item) for item in left)]


def _key(item: Item, depth: int) -> Hashable:
    return item.key if depth < 0 else item.likenesses[depth] if depth < len(item.likenesses) else None


def _contradict(one: Item, other: Item) -> bool:
    """Two exports number their nodes differently, so one name can mean two convolutions."""
    geometries = [item.likenesses[0] for item in (one, other) if item.likenesses and item.likenesses[0]]
    return len(set(geometries)) > 1


def steps_of(items: Sequence[Item]) -> int:
    """The largest number that divides most items' calls. A few belong to no step: set-up, say."""
    counts = Counter(item.calls for item in items if item.calls)
    common = [count for count, _ in counts.most_common(_CANDIDATES)]
    candidates = {gcd(*counts), *(gcd(one, other) for one in common for other in common)} - {0}
    most = _MOST * counts.total()
    return max(
        (n for n in candidates if sum(times for count, times in counts.items() if count % n == 0) >= most), default=1
    )


def length_ratio(pairs: Sequence[Pair]) -> Fraction | None:
    """How many times longer the second run is, if most of what both ran agrees."""
    ratios = Counter(Fraction(new.calls, old.calls) for old, new in pairs if old and new and old.calls and new.calls)
    return next((ratio for ratio, times in ratios.most_common(1) if 2 * times > ratios.total()), None)
