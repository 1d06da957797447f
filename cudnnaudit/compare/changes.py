"""Decides which pairs of items have changed, and names the pattern that the changes make."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import log
from typing import NamedTuple

from cudnnaudit.compare import noise
from cudnnaudit.compare.items import LAYOUT_KERNELS, REFORMATS, Item
from cudnnaudit.compare.noise import Estimate
from cudnnaudit.model.comparison import Change, Difference, Pattern
from cudnnaudit.model.engines import Latency
from cudnnaudit.model.names import Verdict
from cudnnaudit.model.wording import duration, listed, percent

# Two processes differ by a few percent even where each is steady in itself.
LEAST_CHANGE, _LEAST_BLIND_CHANGE = 0.05, 0.1
_LEAST_SHARE = 0.003
_LEAST_TOTAL_CHANGE = 0.03
_WIDER = 5
_FEW = 5
_SETTINGS = ("precision", "layout", "library", "math type")


class Match(NamedTuple):
    old: Item | None
    new: Item | None
    before: Estimate
    after: Estimate

    @property
    def item(self) -> Item:
        item = self.new or self.old
        assert item
        return item


def find_changes(rows: Sequence[Match]) -> tuple[Change, ...]:
    floor = _LEAST_SHARE * max(sum(row.before.mean for row in rows), sum(row.after.mean for row in rows))
    groups: dict[object, list[Match]] = defaultdict(list)
    for row in rows:
        groups[row.item.group or id(row)].append(row)
    return _ranked([change for group in groups.values() if (change := _of_group(group, floor))])


def _ranked(changes: list[Change]) -> tuple[Change, ...]:
    return tuple(sorted(changes, key=lambda change: (-abs(change.delta_us), not change.lost_tensor_cores)))


def _of_group(rows: Sequence[Match], floor: float) -> Change | None:
    parts = _ranked([change for row in rows if (change := _of_row(row, floor))])
    name = rows[0].item.group
    if name is None or (len(rows) == 1 and name != LAYOUT_KERNELS and rows[0].item.name.startswith(name)):
        return next(iter(parts), None)
    before, after = noise.total(row.before for row in rows), noise.total(row.after for row in rows)
    status = _status(before, after, floor)
    old, new = sum(bool(row.old) for row in rows), sum(bool(row.new) for row in rows)
    # A reformat is named after its neighbour, and so is renamed with it.
    is_renamed = name == REFORMATS and old == new and all(part.status in ("appeared", "vanished") for part in parts)
    if not status and (is_renamed or not parts):
        return None
    if not (old and new):
        status = "vanished" if rows[0].old else "appeared"
    if name == LAYOUT_KERNELS:
        largest = sorted(rows, key=lambda row: -abs(row.after.mean - row.before.mean))
        name += f" ({listed((row.item.name for row in largest), most=3)})"
    whole = _change(name, status or _status(before, after) or "changed", rows[0]._replace(before=before, after=after))
    counts = (Difference("count", str(old), str(new)),) if name == REFORMATS and old != new else ()
    lost = any(part.lost_tensor_cores for part in parts)
    return replace(whole, differences=counts, lost_tensor_cores=lost, parts=parts)


def _of_row(row: Match, floor: float) -> Change | None:
    old, new, before, after = row
    is_timed, status = row.item.total_us is not None, _status(before, after, floor)
    if old and new:
        name = old.name if old.name == new.name else f"{old.name} → {new.name}"
        differences = tuple(_differences(old, new))
        # Autotuning and thin layers swap kernels freely, so there a loss counts only if it costs time.
        lost = old.verdict.is_on and new.verdict is Verdict.NO and (new.is_expected or status == "slower")
        status = status or ((_status(before, after) or "changed") if differences else None)
    else:
        name, differences, lost = row.item.name, (), False
        status = ("appeared" if new else "vanished") if status or not is_timed else None
    return replace(_change(name, status, row), differences=differences, lost_tensor_cores=lost) if status else None


def _change(name: str, status: str, row: Match) -> Change:
    if row.item.total_us is None:
        return Change(name, None, None, status)
    is_certain = noise.margin(row.before, row.after) is not None or status in ("appeared", "vanished", "changed")
    return Change(name, row.before.mean, row.after.mean, status, is_certain=is_certain)


def _differences(old: Item, new: Item) -> Iterator[Difference]:
    """What only one side knows is no difference."""
    if Verdict.UNKNOWN not in (old.verdict, new.verdict) and old.verdict.is_on != new.verdict.is_on:
        yield Difference("Tensor Cores", str(old.verdict), str(new.verdict))
    for key, value in old.facts.items():
        if value and new.facts.get(key) not in (None, "", value):
            yield Difference(key, value, new.facts[key])


def _status(before: Estimate, after: Estimate, floor: float = 0) -> str | None:
    margin, shift = noise.margin(before, after), after.steady - before.steady
    least = (_LEAST_BLIND_CHANGE if margin is None else LEAST_CHANGE) * max(before.steady, after.steady)
    if abs(after.excess - before.excess) > max(abs(shift), _LEAST_BLIND_CHANGE * before.steady, 3 * floor):
        return "unstable"
    if abs(shift) > max(margin or 0, least, floor):
        return "slower" if shift > 0 else "faster"
    # Where half of the calls are disturbed the median moves too, and hides in a spread that only one run has.
    calm, wild = sorted((before.variance, after.variance))
    is_disturbed = margin is not None and wild > _WIDER**2 * calm
    return "unstable" if is_disturbed and abs(after.mean - before.mean) > max(2 * least, 3 * floor) else None


def name_pattern(rows: Sequence[Match], changes: Sequence[Change]) -> tuple[Pattern, str]:
    before, after = noise.total(row.before for row in rows), noise.total(row.after for row in rows)
    delta = after.mean - before.mean
    timed = [change for change in changes if change.status != "changed" and change.before_us is not None]
    if abs(delta) <= _LEAST_TOTAL_CHANGE * before.mean:
        if timed:
            return Pattern.OFFSETTING, f"the total stays, though {_leaders(timed)} changed"
        return (
            (Pattern.WITHOUT_TIMES, "no time changed beyond noise")
            if changes
            else (Pattern.NO_CHANGE, "nothing differs beyond noise")
        )
    direction = [change for change in timed if change.delta_us * delta > 0]
    if (excess := after.excess - before.excess) / delta > 0.5:
        unstable = [change for change in direction if change.status == "unstable"]
        where = f", most in {_leaders(unstable)}" if unstable else ""
        return _outliers(excess, where)
    if before.mean and after.mean and _is_uniform(rows, after.mean / before.mean):
        cause = "look at the environment, the build and its precision, or for another user of the GPU"
        return Pattern.ALL_SLOWER if delta > 0 else Pattern.ALL_FASTER, cause
    if not direction and abs(delta) > _LEAST_BLIND_CHANGE * before.mean:
        return Pattern.OUTLIERS, "the calls vary so much that no one operation differs beyond noise; profile more steps"
    if not direction:
        return Pattern.NO_CHANGE, "no operation differs beyond noise"
    gross = sum(change.delta_us for change in direction)
    leading = sum(change.delta_us for change in direction[:_FEW]) / gross
    word = "slowdown" if delta > 0 else "gain"
    share = sum(change.delta_us for change in direction[:3]) / max(gross, delta, key=abs)
    explanation = f"{percent(share)} of the {word} is in {_leaders(direction)}{_commonest(direction)}"
    if leading > 2 / 3 and leading * gross / delta > 0.5:
        return Pattern.FEW_SLOWER if delta > 0 else Pattern.FEW_FASTER, explanation
    return Pattern.MANY_SLOWER if delta > 0 else Pattern.MANY_FASTER, explanation


def name_latency_pattern(before: Latency, after: Latency, changes: Sequence[Change]) -> tuple[Pattern, str]:
    delta, hint = after.mean_us - before.mean_us, "layer times (--exportProfile) would show more"
    if abs(delta) <= LEAST_CHANGE * before.mean_us:
        return Pattern.WITHOUT_TIMES if changes else Pattern.NO_CHANGE, hint
    excess = delta - (after.median_us - before.median_us)
    return _outliers(excess) if excess / delta > 0.5 else (Pattern.TOTAL_ONLY, hint)


def _outliers(excess: float, where: str = "") -> tuple[Pattern, str]:
    cause = "another process on the machine, or changing clocks"
    return Pattern.OUTLIERS, f"rare slow calls make {duration(abs(excess))} of the change{where}; suspect {cause}"


def _is_uniform(rows: Sequence[Match], ratio: float) -> bool:
    """Most of what both runs did, by count and by time, moved by a good part of what the total did."""
    common = [row for row in rows if row.before.steady and row.after.steady]
    moved = [row for row in common if log(row.after.steady / row.before.steady) / log(ratio) > 0.4]
    whole = sum(row.before.steady for row in rows)
    # A new precision moves everything too, and is no matter of the environment.
    retyped = [
        row
        for row in common
        if row.old and row.new and any(d.key == "precision" for d in _differences(row.old, row.new))
    ]
    is_most = len(moved) >= max(0.75 * len(common), 2) and sum(row.before.steady for row in moved) > 0.75 * whole
    return is_most and sum(row.before.steady for row in retyped) < 0.1 * whole


def _commonest(changes: Sequence[Change]) -> str:
    """One setting often lies behind many changes."""
    counts = Counter(each for change in changes for each in change.differences if each.key in _SETTINGS)
    for (key, before, after), count in counts.most_common(1):
        if count > 2:
            return f"; the {key} of {count} operations went from {before} to {after}"
    return ""


def _leaders(changes: Sequence[Change]) -> str:
    return listed(change.name.rpartition(" → ")[2] for change in changes[:3])
