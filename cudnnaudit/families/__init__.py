"""The families of operations, and their registry. `family.Family` is all that the rest of the package asks of one."""

from __future__ import annotations

from cudnnaudit.families import attention, convolution, matmul, rnn
from cudnnaudit.families.family import Family

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        convolution.FAMILY,
        matmul.FAMILY,
        attention.FAMILY,
        rnn.FAMILY,
    )
}
