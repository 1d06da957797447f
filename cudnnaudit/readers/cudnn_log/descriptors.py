"""Reads tensors and convolution geometry out of descriptors, and refuses those that make no sense."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any

from cudnnaudit.families.convolution.problem import Convolution
from cudnnaudit.model.names import Kind
from cudnnaudit.model.problems import Dims, Problem, Tensor, output_sizes, packed_strides
from cudnnaudit.model.records import Constant, Fields

_TYPES = {"HALF": "float16", "FLOAT": "float32", "DOUBLE": "float64", "BOOLEAN": "bool"}
_VECTOR_TYPES = {"INT8x4": ("int8", 4), "UINT8x4": ("uint8", 4), "INT8x32": ("int8", 32)}

OPERANDS = {
    Kind.CONV_FWD: ("xDesc", "wDesc", "yDesc"),
    Kind.CONV_BWD_DATA: ("dxDesc", "wDesc", "dyDesc"),
    Kind.CONV_BWD_FILTER: ("xDesc", "dwDesc", "dyDesc"),
}
"""The keys of x, w and y in both APIs."""


class MalformedError(ValueError):
    """A call's descriptors describe no problem."""


def group(fields: Fields, *path: str) -> Fields:
    for key in path:
        value = fields.get(key)
        if not isinstance(value, Fields):
            raise MalformedError(f"{key} is not set")
        fields = value
    return fields


def constant(fields: Fields, *keys: str) -> str:
    """The name of an enum value, under whichever of these keys this cuDNN version uses."""
    for key in keys:
        if isinstance(value := fields.get(key), Constant):
            if value.name.startswith("INVALID_"):
                raise MalformedError(f"{key} is invalid")
            return value.name
    raise MalformedError(f"{keys[0]} is not set")


def integer(fields: Fields, key: str, default: int | None = None) -> int:
    value = fields.get(key, default)
    if type(value) is not int:
        raise MalformedError(f"{key} is not set")
    return value


def integers(fields: Fields, key: str, *, at_least: int = 0) -> Dims:
    value: Any = fields.get(key)
    if not (isinstance(value, tuple) and value and all(type(n) is int and n >= at_least for n in value)):
        raise MalformedError(f"{key} is not set")
    return value


def data_type(fields: Fields, *keys: str) -> str:
    name = constant(fields, *keys).removeprefix("CUDNN_DATA_")
    if name in _VECTOR_TYPES:
        return _VECTOR_TYPES[name][0]
    return _TYPES.get(name, name.lower())


@lru_cache(1024)
def tensor(fields: Fields) -> Tensor:
    """A tensor or filter of either API. Vectorised ones print their channels divided by the vector's width."""
    dims = integers(fields, "dimA", at_least=1)
    if integer(fields, "nbDims", len(dims)) != len(dims):
        raise MalformedError("nbDims and dimA disagree")
    if "format" in fields:
        strides = packed_strides(dims, channels_last=constant(fields, "format") == "CUDNN_TENSOR_NHWC")
    else:
        strides = integers(fields, "strideA")
    if len(strides) != len(dims):
        raise MalformedError("dimA and strideA disagree")
    type_name = constant(fields, "dataType", "type").removeprefix("CUDNN_DATA_")
    vector = _VECTOR_TYPES[type_name][1] if type_name in _VECTOR_TYPES else max(integer(fields, "vectCount", 1), 1)
    if vector > 1:
        axis = integer(fields, "vectDim", 1)
        dims = tuple(size * vector if index == axis else size for index, size in enumerate(dims))
    return Tensor(data_type(fields, "dataType", "type"), dims, strides, vector)


def convolution(kind: Kind, fields: Fields, keys: tuple[str, ...]) -> Problem:
    """The convolution of a legacy call or a graph operation, whose x, w and y stand under `keys`."""
    x, w, y = (tensor(group(fields, key)) for key in keys)
    return _convolution(kind, x, w, y, group(fields, "convDesc"))


@lru_cache(1024)
def _convolution(kind: Kind, x: Tensor, w: Tensor, y: Tensor, conv: Fields) -> Problem:
    if min(len(x.dims), len(w.dims)) < 3:
        raise MalformedError("a tensor has under three dims")
    is_legacy = "padA" in conv
    problem = Convolution(
        kind,
        x,
        w,
        y,
        stride=integers(conv, "strideA", at_least=1),
        padding=integers(conv, "padA" if is_legacy else "lowerPadA"),
        padding_after=integers(conv, "padA" if is_legacy else "upperPadA"),
        dilation=integers(conv, "dilationA", at_least=1),
        groups=x.dims[1] // w.dims[1],
        compute_type=data_type(conv, "dataType", "computeType"),
        flips_filter=conv.get("mode") == "CUDNN_CONVOLUTION",
    )
    problem = replace(problem, groups=integer(conv, "groupCount", problem.groups))
    if not _is_consistent(problem, x.dims, w.dims, y.dims):
        raise MalformedError("the shapes of x, w and y do not fit together")
    return problem


def _is_consistent(problem: Problem, x: Dims, w: Dims, y: Dims) -> bool:
    axes = (x[2:], w[2:], problem.stride, problem.padding, problem.padding_after, problem.dilation)
    if len({len(axis) for axis in axes}) != 1 or not problem.groups:
        return False
    spatial = output_sizes(*axes)
    return x[1] == w[1] * problem.groups and w[0] % problem.groups == 0 and y == (x[0], w[0], *spatial)
