"""Finds the logs that may be of a profile's processes, without trying every log of a large job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from cudnnaudit.evidence.kernels.classifier import classify_kernel
from cudnnaudit.evidence.logs.processes import RankNames, logged_ids
from cudnnaudit.evidence.pairing.join import QUARTER_HOUR_US
from cudnnaudit.evidence.pairing.time_index import SHORTLIST, TimeIndex
from cudnnaudit.model.readings import Reading
from cudnnaudit.model.recorded.profiles import Profile


class LogDirectory:
    """Logs are known by their inputs' indices."""

    def __init__(self, readings: Sequence[Reading]) -> None:
        self._readings = readings
        self._ranks = RankNames([reading.input for reading in readings])
        self._by_id: dict[int, _LogsWithOneId] = defaultdict(lambda: _LogsWithOneId(readings))
        for index, reading in enumerate(readings):
            for number in logged_ids(reading) if reading.operations else ():
                self._by_id[number].add(index, self._ranks.rank((index, number)))

    def logs_of(self, index: int, profile: Profile) -> list[int]:
        """Those that share an id with this profile of input `index`, in the order in which to pair them."""
        found: dict[int, None] = {}
        for number in profile.processes | {launch.thread for launch in profile.launches}:
            if number in self._by_id:
                found |= dict.fromkeys(self._by_id[number].candidates(profile, self._ranks.rank((index, number))))
        return list(found) if len(found) >= SHORTLIST else sorted(found)


class _LogsWithOneId:
    """The logs with one process id. In containers, every rank has the same."""

    def __init__(self, readings: Sequence[Reading]) -> None:
        self._readings = readings
        self._by_rank: dict[int | None, list[int]] = defaultdict(list)
        self._timed: list[int] = []
        self._untimed: list[int] = []

    def add(self, index: int, rank: int | None) -> None:
        self._by_rank[rank].append(index)
        (self._timed if self._readings[index].times else self._untimed).append(index)

    def candidates(self, profile: Profile, rank: int | None) -> list[int]:
        """Those of its rank; or, of many whose ranks do not tell, those whose calls lead to its launches."""
        if rank is not None and rank in self._by_rank:
            return self._by_rank[rank] + self._by_rank[None]
        if len(self._timed) <= SHORTLIST or profile.epoch_us is None or not profile.launches:
            return self._timed + self._untimed
        own = (launch for launch in profile.launches if not classify_kernel(launch.name).in_framework)
        ages = (_age(profile.epoch_us + launch.at_us) for launch in own)
        return self._calls.early_in((age, age + QUARTER_HOUR_US) for age in ages)[:SHORTLIST] + self._untimed

    @cached_property
    def _calls(self) -> TimeIndex[int]:
        return TimeIndex((_age(moment.start_us), log) for log in self._timed for moment in self._readings[log].times)


def _age(time_us: float) -> float:
    """The time until the next quarter hour. It is the same in every time zone, and greater for what came before."""
    return -time_us % QUARTER_HOUR_US
