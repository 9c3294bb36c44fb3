"""What each target and operator allows. Facts about the hardware itself are in `core.arch`.

The AMD figures are those of Composable Kernel's dispatcher (Copyright Advanced Micro Devices, Inc., MIT
licence), in its order. The NVIDIA ones are what our general kernel takes.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from gpukernel.configs.record import LAYOUTS

Triple = tuple[int, ...]
WarpTiles = dict[tuple[str, str], tuple[Triple, ...]]  # by the dtypes of A and B


@dataclass(frozen=True)
class Pipeline:
    """How many copies of the A and B tiles a pipeline keeps in shared memory, and how it may be scheduled."""

    amd_stages: int
    nvidia_stages: int
    schedulers: tuple[str, ...]


SCHEDULERS = ("intrawave", "interwave")
EPILOGUES = ("cshuffle", "default")
PIPELINES = {
    "compv3": Pipeline(1, 3, ("intrawave",)),
    "compv4": Pipeline(2, 4, ("intrawave",)),
    "mem": Pipeline(1, 2, SCHEDULERS),
    "compv1": Pipeline(1, 1, SCHEDULERS),
    "compv2": Pipeline(1, 2, SCHEDULERS),
    "compv5": Pipeline(1, 5, ("intrawave",)),
    "compv6": Pipeline(2, 6, ("intrawave",)),
    "comp_async": Pipeline(2, 3, ("intrawave",)),
    "wavelet": Pipeline(1, 2, SCHEDULERS),
    "preshufflev2": Pipeline(2, 2, SCHEDULERS),
}
# What "*" stands for, and what correction will switch to.
USUAL_PIPELINES = ("compv3", "compv4", "mem", "wgmma")


@dataclass(frozen=True)
class Operator:
    """What a variant of GEMM, or a direction of convolution, asks of the tile and the pipeline."""

    least: Triple
    multiple: Triple
    pipelines: tuple[str, ...] = tuple(PIPELINES)
    fixed_k: int | None = None


CONV_TILE_K = 64
_GEMM = Operator((16, 16, 8), (16, 16, 8))
GEMM_VARIANTS = {
    "standard": _GEMM,
    "preshuffle": Operator((64, 64, 32), (32, 32, 16), ("preshufflev2",)),
    "multi_d": _GEMM,
    "grouped": _GEMM,
    "stream_k": _GEMM,
}
CONV_TYPES = {
    "forward": Operator((1, 16, 16), (1, 16, 16), fixed_k=CONV_TILE_K),
    "bwd_data": Operator((1, 16, 16), (1, 16, 16), ("compv3", "mem"), CONV_TILE_K),
    "bwd_weight": Operator((16, 16, 1), (16, 16, 1), ("compv3", "mem"), CONV_TILE_K),
}
OPERATORS = GEMM_VARIANTS | CONV_TYPES
CONV_LAYOUTS = tuple(
    pattern.format(space)
    for pattern in ("n{}gc", "gn{}c", "ngc{}", "n{}c", "nc{}")
    for space in ("hw", "w", "dhw")
)


@dataclass(frozen=True)
class Target:
    """The wave configs, warp tiles and layouts of one architecture."""

    waves: tuple[Triple, ...]
    warp_tiles: WarpTiles
    preshuffle_warp_tiles: WarpTiles = field(default_factory=dict)
    layouts: tuple[str, ...] = ("rcr", "rrr", "crr", "ccr")


def _triples(text: str) -> tuple[Triple, ...]:
    return tuple(tuple(map(int, word.split("x"))) for word in text.split())


def _tiles(dtypes: str, text: str) -> WarpTiles:
    """Give the same warp tiles to each of some dtypes, where `fp8*bf8` is a mixed pair."""
    return {(pair.split("*")[0], pair.split("*")[-1]): _triples(text) for pair in dtypes.split()}


_CDNA1_WAVES = _triples("1x4x1 2x2x1 4x1x1")
_CDNA3_WAVES = _triples("1x1x1 1x2x1 1x4x1 2x1x1 2x1x2 2x2x1 4x1x1")
_HALF = "32x32x8 16x16x16 32x32x16 16x16x32"
_CDNA1 = (
    _tiles("fp16 bf16", _HALF)
    | _tiles("fp32", "16x16x4 16x16x8 16x16x16 32x32x4 32x32x8")
    | _tiles("int8", "32x32x16 16x16x32")
)
_CDNA2_FP8 = _tiles("fp8 bf8", "32x32x16 32x32x32")
_CDNA3_FP8 = _tiles("fp8 bf8", "32x32x16 32x32x32 16x16x32 16x16x64")
_CDNA4_FP8 = _tiles("fp8 bf8", "32x32x16 32x32x32 16x16x32 16x16x64 16x16x128 32x32x64")
_CDNA2 = _CDNA1 | _tiles("fp16 bf16", f"{_HALF} 4x64x16 64x4x16") | _CDNA2_FP8
_CDNA3 = _CDNA2 | _CDNA3_FP8 | _tiles("fp8*bf8", "32x32x16 16x16x32 32x32x32") | _tiles("bf8*fp8", "32x32x16")
_CDNA4 = (
    _CDNA3
    | _CDNA4_FP8
    | _tiles("fp8*bf8", "32x32x16 32x32x32 16x16x32 16x16x128 32x32x64")
    | _tiles("bf8*fp8", "32x32x16 16x16x128 32x32x64")
    | _tiles("pk_fp4", "16x16x128")
)
_PRESHUFFLE = _tiles("fp16 bf16", f"{_HALF} 64x4x16")
_CDNA3_PRESHUFFLE = _PRESHUFFLE | _CDNA3_FP8 | _tiles("int8", "16x16x32 32x32x16")
_CDNA4_PRESHUFFLE = _tiles("fp16 bf16", f"{_HALF} 64x4x16 32x32x32 16x16x64") | _CDNA4_FP8

_RDNA_WAVES = _triples("2x4x1 1x8x1 8x1x1 4x2x1")
_RDNA3 = _tiles("fp16 bf16 int8", "16x16x16")
_RDNA4 = _RDNA3 | _tiles("fp8 bf8 fp8*bf8 bf8*fp8", "16x16x16")

_NVIDIA_WAVES = _triples("1x1x1 1x2x1 2x1x1 2x2x1 1x4x1 4x1x1 2x4x1 4x2x1 2x1x2 1x2x2 2x2x2 1x1x4")
_BYTE = "16x16x32 16x8x32 16x16x64 32x32x32"
_AMPERE = (
    _tiles("fp16 bf16", "16x16x16 16x8x16 16x16x32 32x32x16")
    | _tiles("fp32", "16x16x4 16x16x8 32x32x4 32x32x8")
    | _tiles("int8", _BYTE)
)
_ADA = _AMPERE | _tiles("fp8 bf8", _BYTE)

TARGET_TABLES = {
    "gfx908": Target(_CDNA1_WAVES, _CDNA1),
    "gfx90a": Target(_CDNA1_WAVES, _CDNA2, _PRESHUFFLE | _CDNA2_FP8),
    "gfx942": Target(_CDNA3_WAVES, _CDNA3, _CDNA3_PRESHUFFLE),
    "gfx950": Target(_CDNA3_WAVES + _triples("8x2x1 4x4x1"), _CDNA4, _CDNA4_PRESHUFFLE),
    "gfx1100": Target(_RDNA_WAVES, _RDNA3),
    "gfx1200": Target(_RDNA_WAVES, _RDNA4),
    "gfx1201": Target(_RDNA_WAVES, _RDNA4),
    "sm_80": Target(_NVIDIA_WAVES, _AMPERE, layouts=tuple(LAYOUTS)),
    "sm_86": Target(_NVIDIA_WAVES, _AMPERE, layouts=tuple(LAYOUTS)),
    "sm_89": Target(_NVIDIA_WAVES, _ADA, layouts=tuple(LAYOUTS)),
    "sm_90": Target(_NVIDIA_WAVES, {**_ADA, ("fp64", "fp64"): _ADA["fp32", "fp32"]}, layouts=tuple(LAYOUTS)),
}
TARGETS = tuple(TARGET_TABLES)
