from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class MatmulCase:
    """One product c[m,n] = a[m,k] @ b[k,n] and its settings. A batched one has the batch as a first dim."""

    family = "matmul"
    traced_kind = "matmul"

    dtype: str
    a: tuple[int, ...]
    b: tuple[int, ...]
    a_strides: tuple[int, ...]
    b_strides: tuple[int, ...]
    c_strides: tuple[int, ...] = ()  # Where the result is not packed row by row.
    bias: bool = False
    offset: int = 0  # Bytes from an aligned address.
    tf32: bool = False

    @property
    def c(self) -> tuple[int, ...]:
        return (*self.a[:-1], self.b[-1])

    def padded(self, multiple: int) -> MatmulCase:
        """With each contiguous extent and each stride a multiple. The other extents cost nothing, and stay."""
        layouts = (("mk", self.a_strides), ("kn", self.b_strides), ("mn", self.c_strides))
        contiguous = {axes[0] if has_contiguous_columns(strides) else axes[1] for axes, strides in layouts}
        sizes = {"m": self.a[-2], "k": self.a[-1], "n": self.b[-1]}
        m, k, n = (size + -size % multiple if axis in contiguous else size for axis, size in sizes.items())
        a, b = (*self.a[:-2], m, k), (*self.b[:-2], k, n)
        steps = [step for _, strides in layouts for step in strides if step != 1]
        if (a, b) == (self.a, self.b) and not any(step % multiple for step in steps):
            return self
        return replace(
            self,
            a=a,
            b=b,
            a_strides=packed_like(self.a_strides, m, k),
            b_strides=packed_like(self.b_strides, k, n),
            c_strides=packed_like(self.c_strides, m, n) if self.c_strides else (),
        )


def has_contiguous_columns(strides: tuple[int, ...]) -> bool:
    return len(strides) > 1 and strides[-2] == 1 and strides[-1] != 1


def packed_like(strides: tuple[int, ...], rows: int, columns: int) -> tuple[int, ...]:
    """Dense strides in the same order. What is broadcast stays so, since PyTorch pays for copying it."""
    if not any(strides[-2:]):
        return strides
    batch = (rows * columns if step else 0 for step in strides[:-2])
    return (*batch, 1, rows) if has_contiguous_columns(strides) else (*batch, columns, 1)
