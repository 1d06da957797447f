"""The families of operations, and their registry. `family.Family` is all that the rest of the package asks of one."""

from __future__ import annotations

from cudnnaudit.families import attention, convolution, matmul, rnn
from cudnnaudit.families.family import Family

# Each takes its kernels from a trace in turn, so one that is made of products stands before them.
FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        convolution.FAMILY,
        attention.FAMILY,
        matmul.FAMILY,
        rnn.FAMILY,
    )
}
