"""Finds how many steps each of two runs took."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction
from math import ceil, gcd
from typing import NamedTuple

from cudnnaudit.compare.alignment import Pair
from cudnnaudit.compare.items import Item

_MOST, _NEARLY_ALL = 0.8, 0.9
_CANDIDATES = 20
_LEAST_CUT = 5
"""With fewer steps, nearly any number of calls fits a run that was cut."""


class Steps(NamedTuple):
    counts: tuple[int, int] = (1, 1)
    cut: tuple[bool, bool] = (False, False)
    """The run starts or ends within a step, so some items lack up to one."""
    is_guess: bool = False

    def of(self, pair: Pair) -> tuple[float, float]:
        """The steps that each item's calls cover."""
        calls = [item.calls if item else 0 for item in pair]
        a_step = max(ceil(n / count) for n, count in zip(calls, self.counts, strict=True))
        old, new = (
            n / a_step if is_cut and n and n / a_step >= count - 1 else count
            for n, count, is_cut in zip(calls, self.counts, self.cut, strict=True)
        )
        return old, new


def find_steps(pairs: Sequence[Pair], given: Sequence[int | None], marked: Sequence[int]) -> Steps:
    """What was given outranks the calls. The program's marks do too, unless nearly all calls speak against them."""
    sides = [[item for pair in pairs if (item := pair[side]) and item.calls] for side in (0, 1)]

    def by(guess: Callable[[Sequence[Item]], int]) -> Steps:
        return _reconciled(pairs, sides, [given[s] or marked[s] or guess(sides[s]) for s in (0, 1)], given, marked)

    whole = by(_whole_steps)
    return begun if whole.is_guess and not (begun := by(_begun_steps)).is_guess else whole


def _reconciled(
    pairs: Sequence[Pair],
    sides: Sequence[Sequence[Item]],
    counts: list[int],
    given: Sequence[int | None],
    marked: Sequence[int],
) -> Steps:
    # The surer run tells the calls of a step, and by that measure each item tells the other run's steps.
    sure = max(
        (0, 1),
        key=lambda s: (bool(given[s]), counts[s] > 1 and _is_whole(sides[s], counts[s]), bool(marked[s]), counts[s]),
    )
    other = 1 - sure
    both = [(a.calls, b.calls) for a, b in pairs if a and b and a.calls and b.calls]
    implied = sorted(Fraction(calls[other] * counts[sure], calls[sure]) for calls in both)
    count = None if given[other] else _agreed(implied, counts[other], is_marked=bool(marked[other]))
    if count:
        # A fraction means that the surer run has more steps than was thought.
        scale = 1 if given[sure] or marked[sure] else count.denominator
        if (count * scale).denominator == 1:
            counts[sure], counts[other] = counts[sure] * scale, int(count * scale)
    old, new = (not (given[side] or _is_whole(sides[side], counts[side], _NEARLY_ALL)) for side in (0, 1))
    return Steps((counts[0], counts[1]), (old, new), is_guess=not (count or given[other] or marked[other]))


def _agreed(implied: Sequence[Fraction], own: int, *, is_marked: bool) -> Fraction | None:
    """In a run that was cut, a step that has begun counts."""
    if not implied:
        return None
    ((commonest, times),) = Counter(implied).most_common(1)
    if times > _NEARLY_ALL * len(implied):
        return commonest
    begun = ceil(implied[ceil(_NEARLY_ALL * (len(implied) - 1))])
    if is_marked:
        return None
    # Where both runs were cut, the measure itself is off by up to a step.
    for count, slack, least in ((begun, 0, 3), (own, 1, _LEAST_CUT)):
        if count >= least and sum(count - 1 <= each <= count + slack for each in implied) >= _MOST * len(implied):
            return Fraction(count)
    return commonest if 2 * times > len(implied) else None


def _whole_steps(items: Sequence[Item]) -> int:
    """The largest number that divides most items' calls."""
    counts = Counter(item.calls for item in items)
    common = [count for count, _ in counts.most_common(_CANDIDATES)]
    candidates = {gcd(*counts), *(gcd(one, other) for one in common for other in common)} - {0}
    return max((n for n in candidates if _is_whole(items, n)), default=1)


def _begun_steps(items: Sequence[Item]) -> int:
    """The largest number that would divide most items' calls if one step were completed."""

    def fits(n: int) -> bool:
        return n >= _LEAST_CUT and _are_most(items, lambda calls: calls >= ceil(calls / n) * (n - 1))

    common = Counter(item.calls for item in items).most_common(_CANDIDATES)
    return max((n for n, _ in common if fits(n)), default=_whole_steps(items))


def _is_whole(items: Sequence[Item], steps: int, most: float = _MOST) -> bool:
    return _are_most(items, lambda calls: calls % steps == 0, most)


def _are_most(items: Sequence[Item], fits: Callable[[int], bool], most: float = _MOST) -> bool:
    """A few belong to no step, such as set-up; more may, if they take next to no time."""
    others = [item for item in items if not fits(item.calls)]
    time, whole = (sum(item.total_us or 0 for item in each) for each in (others, items))
    return len(items) - len(others) >= (0.5 if time < 0.02 * whole else most) * len(items)
