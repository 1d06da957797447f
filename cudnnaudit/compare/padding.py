"""Finds a matrix product again after its sizes were padded, as a vocabulary of 50,257 is to 50,304."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from cudnnaudit.compare.items.item import Item

_TILE = 8
"""Rounding up to this is padding, however small the size."""
_MULTIPLES = (4, 8, 16, 32, 64, 128, 256, 512, 1024)
_MOST_GROWTH = 1 / 8
"""Rounding up by more than this part makes another model."""
_MOST_ITEMS = 500
"""Runs with more unpaired products than this have changing shapes, among which some would look padded by chance."""


def padded_partners(before: Mapping[int, Item], after: Sequence[Item]) -> dict[int, Item]:
    """For each place in `before`, the item that it was padded to or from. Two candidates mean none."""
    old = {place: item for place, item in before.items() if item.sizes}
    new = [item for item in after if item.sizes]
    if max(len(old), len(new)) > _MOST_ITEMS:
        return {}
    candidates = [
        (place, other)
        for place, item in old.items()
        for other in new
        if _is_padded(item, to=other) or _is_padded(other, to=item)
    ]
    places = Counter(place for place, _ in candidates)
    keys = Counter(other.key for _, other in candidates)
    return {place: other for place, other in candidates if places[place] == keys[other.key] == 1}


def _is_padded(item: Item, *, to: Item) -> bool:
    return all(_rounds_up(size, padded) for size, padded in zip(item.sizes, to.sizes, strict=True))


def _rounds_up(size: int, padded: int) -> bool:
    if size == padded:
        return True
    if size < _TILE:  # A batch of 1 is not padded to one of 8.
        return False
    multiples = _MULTIPLES if padded <= size * (1 + _MOST_GROWTH) else (_TILE,)
    return any(padded == size + -size % multiple for multiple in multiples)
