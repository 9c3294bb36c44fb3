"""`KernelConfig`: one GEMM kernel, and its form as a dict."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from gpukernel.configs import keys
from gpukernel.core import dtypes

# A config's fields by name, as the rules read them.
Values = dict[str, Any]

TILE = ("tile_m", "tile_n", "tile_k")
WAVES = ("wave_m", "wave_n", "wave_k")
WARP_TILE = ("warp_m", "warp_n", "warp_k")
PADS = ("pad_m", "pad_n", "pad_k")
LAYOUT = ("layout_a", "layout_b", "layout_c")
WGMMA_FIELDS = ("stages", "cluster_m", "cluster_n", "split_k", "swap_ab")

_ORDERS = {"r": "row", "c": "col"}
LAYOUTS = {
    a + b + c: dict(zip(LAYOUT, (_ORDERS[a], _ORDERS[b], _ORDERS[c]), strict=True))
    for c in "rc"
    for a in "rc"
    for b in "cr"
}
_BENCHMARK_NAME = re.compile(
    r"gemm_universal_(?P<dtype_a>\w+)_(?P<layout>[rc]{3})_(?P<pipeline>\w+)_(?P<epilogue>[a-z]+)"
    r"_(?P<scheduler>[a-z]+)(?P<flags>(?:_True|_False){4})(?P<sizes>(?:_\d+x\d+x\d+){3})"
)


@dataclass
class KernelConfig:
    """A GEMM kernel. It may hold anything; `validate_kernel_config` says whether it can be built.

    `tile_*` is the tile of a block, `wave_*` the number of waves in it, and `warp_*` the tile of one
    wave's matrix operation. `dtype_acc` and `block_size` follow from the other fields.
    """

    dtype_a: str = "fp16"
    dtype_b: str = "fp16"
    dtype_c: str = "fp16"
    dtype_acc: str = "fp32"
    layout_a: str = "row"
    layout_b: str = "col"
    layout_c: str = "row"
    tile_m: int = 128
    tile_n: int = 128
    tile_k: int = 32
    wave_m: int = 2
    wave_n: int = 2
    wave_k: int = 1
    warp_m: int = 32
    warp_n: int = 32
    warp_k: int = 16
    block_size: int = 256
    pipeline: str = "compv4"
    scheduler: str = "intrawave"
    epilogue: str = "cshuffle"
    pad_m: bool = True
    pad_n: bool = True
    pad_k: bool = True
    gfx_arch: str = "gfx942"
    variant: str = "standard"
    # Only the wgmma pipeline takes other values for these five.
    stages: int = 0  # 0 is as many as fit
    cluster_m: int = 1
    cluster_n: int = 1
    split_k: int = 1
    swap_ab: bool = False
    double_smem_buffer: bool = False

    @property
    def layout(self) -> str:
        """The storage orders of A, B and C, as in `rcr`."""
        return layout_of(vars(self))

    @property
    def tile_str(self) -> str:
        """The block's tile, as in `128x128x32`."""
        return triple(vars(self), TILE)

    @property
    def id(self) -> str:
        """A label that tells apart the valid configs of one target."""
        return name_of(vars(self))

    @classmethod
    def from_dict(cls, decl: Mapping[str, Any], arch: str | None = None) -> KernelConfig:
        """The config that a GEMM dict describes, for `arch` or else the dict's own. It is not validated."""
        values = read_declaration(gemm_terms(decl), arch)
        return cls(**{name: values[name] for name in DEFAULTS})

    @classmethod
    def from_benchmark_name(cls, name: str, arch: str) -> KernelConfig:
        """The config of a kernel in Composable Kernel's benchmark files, without its `persistent` flag."""
        if not (match := _BENCHMARK_NAME.fullmatch(name)):
            example = "fp8_rcr_compv3_default_intrawave_False_False_False_False_64x64x256_2x2x1_32x32x32"
            raise ValueError(f"{name!r} is not a benchmark name, which reads like gemm_universal_{example}")
        decl: Values = match.groupdict()
        decl.update(zip(PADS, (flag == "True" for flag in match["flags"].split("_")[1:4]), strict=True))
        decl.update(zip(TILE + WAVES + WARP_TILE, map(int, re.findall(r"\d+", match["sizes"])), strict=True))
        return cls.from_dict(decl, arch)

    def to_benchmark_dict(self) -> dict[str, Any]:
        """The fields as the predictor and benchmark files name them: waves in `warp_*`, and `warp_tile_*`."""
        return {keys.BENCHMARK_KEYS.get(name, name): getattr(self, name) for name in DEFAULTS}

    def __repr__(self) -> str:
        shown = {*TILE, *WAVES, *WARP_TILE, "dtype_a", "dtype_b", "pipeline", "gfx_arch"}
        pairs = ((name, getattr(self, name)) for name in DEFAULTS)
        spelled = (f"{name}={value!r}" for name, value in pairs if name in shown or value != DEFAULTS[name])
        return f"KernelConfig({', '.join(spelled)})"


DEFAULTS: Values = {each.name: each.default for each in fields(KernelConfig)}
_GEMM_KEYS = frozenset((*DEFAULTS, "layout"))


def gemm_terms(decl: Mapping[str, Any]) -> Mapping[str, Any]:
    """A user's GEMM dict under the names of `KernelConfig`."""
    return keys.in_config_terms(decl, _GEMM_KEYS)


def read_declaration(decl: Mapping[str, Any], arch: str | None) -> Values:
    """Fill in a dict from `gemm_terms`. Only a `layout` that is none of the eight is an error."""
    values = {**DEFAULTS, **decl, "gfx_arch": target_of(decl, arch)}
    dtype = values["dtype_a"] = decl.get("dtype_a", decl.get("dtype", DEFAULTS["dtype_a"]))
    if "dtype_b" not in decl:
        values["dtype_b"] = dtype
    if "dtype_c" not in decl:
        values["dtype_c"] = _usual_output(dtype)
    if "layout" in decl:
        layout = decl["layout"]
        if not isinstance(layout, str) or layout.lower() not in LAYOUTS:
            raise ValueError(f"layout={layout!r}: must be r or c for each of A, B and C; use layout='rcr'")
        values.update(LAYOUTS[layout.lower()])
    return values


def target_of(decl: Mapping[str, Any], arch: str | None) -> Any:
    """The target of a dict: the argument, else its own key, else the default."""
    return decl.get("arch", decl.get("gfx_arch", DEFAULTS["gfx_arch"])) if arch is None else arch


def _usual_output(dtype: object) -> Any:
    try:
        return dtypes.default_output_of(dtype).name
    except ValueError:  # the fault is reported for `dtype_a`
        return DEFAULTS["dtype_c"]


def layout_of(values: Values) -> str:
    return "".join(str(values[name])[:1] for name in LAYOUT)


def triple(values: Values, names: tuple[str, ...]) -> str:
    return "x".join(str(values[name]) for name in names)


def name_of(values: Values) -> str:
    """Composable Kernel's name for a config, then the fields that it leaves out."""
    pads = "".join("T" if values[name] else "F" for name in PADS)
    parts = [values["dtype_a"], layout_of(values), values["pipeline"], values["scheduler"], f"pad{pads}"]
    parts += [triple(values, TILE), triple(values, WAVES), triple(values, WARP_TILE), values["epilogue"]]
    usual = {**DEFAULTS, "dtype_b": values["dtype_a"], "dtype_c": _usual_output(values["dtype_a"])}
    for name in ("dtype_b", "dtype_c", "variant", *WGMMA_FIELDS, "double_smem_buffer"):
        if values[name] != usual[name]:
            parts.append(name if isinstance(usual[name], bool) else f"{name}-{values[name]}")
    return "_".join(map(str, parts))
