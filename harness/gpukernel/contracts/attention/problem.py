"""`Attention`: one forward attention to check or time."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

from gpukernel.core import dtypes
from gpukernel.core.problem import Limits, Problem, cdiv, checked_integer

DTYPES = ("bf16", "fp16", "fp32")
LAYOUTS = ("bhsd", "bshd")


@dataclass(frozen=True, repr=False)
class Attention(Problem):
    """The problem out = softmax(scale * Q Kᵀ + mask) V, for each of `batch` sequences and `heads` heads.

    `causal=True` aligns the last query with the last key, as FlashAttention does; `"top-left"` aligns the
    first ones, as torch does. A `window` of n keeps the keys less than n from that diagonal, and a pair
    (left, right) keeps that many on either side of it. A row with no key gives zeros.

    A tuple for `q_len` or `kv_len` has each sequence's length, and packs them. `page_size` puts K and V in
    shuffled pages. `sinks` adds a logit for each head to the softmax's sum, and `lse` asks for that sum's
    logarithm. `layout` is the storage order of batch, heads, sequence and dimension. Equality ignores `name`.
    """

    __contract__ = "gpukernel.contracts.attention.contract:AttentionContract"

    batch: int
    heads: int
    # Any, because these take more than they read back.
    q_len: Any
    kv_len: Any
    head_dim: int
    _: KW_ONLY
    kv_heads: Any = None
    dtype: Any = "bf16"
    causal: bool | str = False
    window: Any = None
    softcap: float | None = None
    scale: Any = None
    sinks: bool = False
    lse: bool = False
    page_size: int | None = None
    layout: str = "bhsd"
    workspace: int = 0
    name: str | None = field(default=None, compare=False)
    _within: Limits | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        self._set("kv_heads", self.heads if self.kv_heads is None else self.kv_heads)
        for size in ("batch", "heads", "kv_heads", "head_dim"):
            self._set(size, checked_integer(size, getattr(self, size), 1))
        if self.heads % self.kv_heads:
            raise ValueError(f"heads ({self.heads}) must be a multiple of kv_heads ({self.kv_heads})")
        for name in ("q_len", "kv_len"):
            self._set(name, _lengths(name, getattr(self, name), self.batch))
        if isinstance(self.q_len, tuple) and not isinstance(self.kv_len, tuple):
            self._set("kv_len", (self.kv_len,) * self.batch)
        if isinstance(self.kv_len, tuple) and not isinstance(self.q_len, tuple) and not self.page_size:
            self._set("q_len", (self.q_len,) * self.batch)
        self._set("dtype", _one_of("dtype", dtypes.resolve(self.dtype).name, DTYPES))
        self._set("layout", _one_of("layout", self.layout, LAYOUTS))
        self._set("causal", _one_of("causal", self.causal, (False, True, "top-left")))
        for name in ("sinks", "lse"):
            self._set(name, _one_of(name, getattr(self, name), (False, True)))
        self._set("window", _window(self.window))
        self._set("scale", self.head_dim**-0.5 if self.scale is None else _positive("scale", self.scale))
        self._set("workspace", checked_integer("workspace", self.workspace, 0))
        if self.softcap is not None:
            self._set("softcap", _positive("softcap", self.softcap))
        if self.page_size is not None:
            self._set("page_size", checked_integer("page_size", self.page_size, 1))

    @property
    def q_lens(self) -> tuple[int, ...]:
        """Each sequence's number of queries."""
        return self.q_len if isinstance(self.q_len, tuple) else (self.q_len,) * self.batch

    @property
    def kv_lens(self) -> tuple[int, ...]:
        """Each sequence's number of keys."""
        return self.kv_len if isinstance(self.kv_len, tuple) else (self.kv_len,) * self.batch

    @property
    def window_size(self) -> tuple[int, int]:
        """The keys seen left and right of the diagonal, as FlashAttention takes them: -1 is all."""
        left, right = (self.window - 1,) * 2 if isinstance(self.window, int) else self.window or (-1, -1)
        return left, 0 if self.causal else right

    @property
    def flops(self) -> int:
        """Of the scores that the mask keeps."""
        return 4 * self.heads * self.head_dim * sum(stop - start for start, stop in self._visible())

    @property
    def bytes_moved(self) -> int:
        """The least memory traffic if every key is used: Q, K and V read and the output written once."""
        rows = self.heads * sum(self.q_lens) + self.kv_heads * sum(self.kv_lens)
        return int(2 * rows * self.head_dim * dtypes.resolve(self.dtype).size)

    @property
    def id(self) -> str:
        """A short label for test ids and tables, such as `2x8x128x512x64-bf16-causal`."""
        sizes = (self.batch, self.heads, self.q_len, self.kv_len, self.head_dim)
        parts = [re.sub(r"[^\w.]+", "_", str(self.name))] if self.name else []
        parts += ["x".join(map(_spelled, sizes)), self.dtype]
        for key, value in self._unusual().items():
            parts.append(key if value is True else value if isinstance(value, str) else key + _spelled(value))
        return "-".join(parts)

    def __repr__(self) -> str:
        keywords = {"dtype": self.dtype, **self._unusual(), **({"name": self.name} if self.name else {})}
        spelled = ", ".join(f"{key}={value!r}" for key, value in keywords.items())
        return (
            f"Attention({self.batch}, {self.heads}, {self.q_len}, {self.kv_len}, {self.head_dim}, {spelled})"
        )

    @property
    def _pages_each(self) -> int:
        return cdiv(max(self.kv_lens), self.page_size) if self.page_size else 0

    def _visible(self) -> Iterator[tuple[int, int]]:
        """For each query in turn, its first key and the one after its last, counted within its sequence."""
        left, right = self.window_size
        for queries, keys in zip(self.q_lens, self.kv_lens, strict=True):
            first = 0 if self.causal == "top-left" else keys - queries
            for diagonal in range(first, first + queries):
                stop = keys if right < 0 else min(max(diagonal + right + 1, 0), keys)
                yield 0 if left < 0 else min(max(diagonal - left, 0), stop), stop

    def _unusual(self) -> dict[str, Any]:
        """The optional fields that differ from what they would be if left out."""
        usual = {each.name: each.default for each in fields(self) if each.kw_only and each.compare}
        usual.update(kv_heads=self.heads, dtype=self.dtype, scale=self.head_dim**-0.5)
        return {key: getattr(self, key) for key, value in usual.items() if getattr(self, key) != value}

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


def _lengths(name: str, value: Any, batch: int) -> int | tuple[int, ...]:
    if not isinstance(value, Sequence) or isinstance(value, str):
        return checked_integer(name, value, 1)
    lengths = tuple(checked_integer(f"each of {name}", each, 0) for each in value)
    if len(lengths) != batch or not any(lengths):
        raise ValueError(
            f"{name} must have {batch} lengths, one for each sequence and not all 0, not {value}"
        )
    return lengths


def _window(value: Any) -> int | tuple[int, ...] | None:
    if not isinstance(value, tuple | list):
        return None if value is None else checked_integer("window", value, 1)
    if len(value) != 2:
        raise ValueError(f"window must be a number of keys or a pair (left, right), not {value!r}")
    return tuple(checked_integer("each side of window", each, -1) for each in value)


def _one_of(name: str, value: Any, choices: Sequence[Any]) -> Any:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices[choices.index(value)]


def _positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value!r}")
    return float(value)


def _spelled(value: object) -> str:
    return "_".join(map(str, value)) if isinstance(value, tuple) else str(value).removesuffix(".0")
