"""The files of trtexec's --exportLayerInfo, --exportProfile and --exportTimes."""

from __future__ import annotations

import json
import re
import statistics
from collections.abc import Iterable, Iterator
from typing import Any

from cudnnaudit.model.engines import Latency, Layer, LayerTime, TensorRTEngine
from cudnnaudit.model.records import Damage
from cudnnaudit.readers.limits import LimitError, plausible_us
from cudnnaudit.readers.tensorrt.layers import from_entry

MAX_EXPORT_BYTES = 128 << 20
_LAYERS = re.compile(r'"Layers"\s*:\s*\[')
_GAP = re.compile(r"[\s,]*")
_NEXT_ENTRY = re.compile(r'\n,|\},\s*(?=\{\s*"(?:Name|name|startEnqMs)")')
# trtexec escapes neither control characters nor backslashes in names, and prints NaN as C does.
_DECODER = json.JSONDecoder(strict=False)
_BARE_BACKSLASH = re.compile(r'(\\["\\/bfnrtu])|\\')
_NAN = re.compile(r'(?<=" : )-?nan(?:\(ind\))?')


def read(blocks: Iterable[bytes]) -> tuple[TensorRTEngine, list[Damage]]:
    data = bytearray()
    for block in blocks:
        data += block
        if len(data) > MAX_EXPORT_BYTES:
            raise LimitError(f"a trtexec export is over the limit of {MAX_EXPORT_BYTES >> 20} MiB")
    text = _NAN.sub("NaN", _BARE_BACKSLASH.sub(lambda match: match[1] or "\\\\", data.decode("utf-8", "replace")))
    start = _LAYERS.search(text)
    damage: list[Damage] = []
    layers: list[Layer] = []
    times: dict[str, LayerTime] = {}
    latencies: list[float] = []
    iterations = None
    for line, entry in _entries(text, start.end() if start else text.index("[") + 1, damage):
        try:
            if start:
                layers.append(Layer(entry, line=line) if isinstance(entry, str) else from_entry(entry, line))
            elif "computeMs" in entry:
                latencies.append(_microseconds(entry["computeMs"]))
            elif "count" in entry:
                iterations = int(entry["count"])
            else:
                median = _microseconds(entry["medianMs"]) if "medianMs" in entry else None
                add_time(times, str(entry["name"]), LayerTime(_microseconds(entry["averageMs"]), median))
        except (KeyError, AttributeError, TypeError, ValueError, OverflowError) as error:
            damage.append(
                Damage(line, f"an entry lacks {error}" if isinstance(error, KeyError) else "an entry is malformed")
            )
    kind = "layers" if start else "times" if latencies else "profile"
    engine = TensorRTEngine(
        f"trtexec-{kind}", layers=tuple(layers), times=times, iterations=iterations, latency=_latency(latencies)
    )
    return engine, damage


def add_time(times: dict[str, LayerTime], name: str, time: LayerTime) -> None:
    """Layers that share a name are summed."""
    if before := times.get(name):
        medians = None if before.median_us is None or time.median_us is None else before.median_us + time.median_us
        time = LayerTime(before.mean_us + time.mean_us, medians)
    times[name] = time


def _entries(text: str, position: int, damage: list[Damage]) -> Iterator[tuple[int, Any]]:
    """The elements of an array with their lines, one by one, so that a broken one costs only itself."""
    line, counted = 1, 0
    while gap := _GAP.match(text, position):
        position = gap.end()
        line, counted = line + text.count("\n", counted, position), position
        if text.startswith("]", position):
            return
        following = _NEXT_ENTRY.search(text, position + 1) if damage else None
        try:
            # An error counts the lines before it, so after the first the decoder gets one entry at a time.
            entry, length = _DECODER.raw_decode(text[position : following.end()]) if following else (None, 0)
            entry, position = (entry, position + length) if following else _DECODER.raw_decode(text, position)
            yield line, entry
        except ValueError:
            following = following or _NEXT_ENTRY.search(text, position + 1)
            damage.append(Damage(line, "an entry is not valid JSON" if following else "the file is cut short"))
            if following is None:
                return
            position = following.end()


def _microseconds(milliseconds: Any) -> float:
    return plausible_us(float(milliseconds) * 1000)


def _latency(samples: list[float]) -> Latency | None:
    if not any(samples):
        return None
    mean = statistics.fmean(samples)
    variation = statistics.fmean((each / mean - 1) ** 2 for each in samples) ** 0.5 if len(samples) > 1 else None
    return Latency(statistics.median(samples), mean, max(samples), variation)
