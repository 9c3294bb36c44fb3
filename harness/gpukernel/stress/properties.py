"""The promises of validation, correction and expansion, tried on configs of known validity."""

from __future__ import annotations

import copy
import dataclasses
import functools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from gpukernel import configs
from gpukernel.configs import KernelConfig, sampling
from gpukernel.configs.record import TILE, WARP_TILE, WAVES
from gpukernel.configs.space import IDENTITY
from gpukernel.stress.findings import Finding

_WILDCARDS = {**dict.fromkeys(WAVES + WARP_TILE, -1), "pipeline": "*", "scheduler": "*"}
_CDNA = ("gfx908", "gfx90a", "gfx942", "gfx950")
_NVIDIA = ("sm_80", "sm_86", "sm_89", "sm_90")
_WITH_FP8 = ("gfx90a", "gfx942", "gfx950", "gfx1200", "gfx1201", "sm_89", "sm_90")
# Stated apart from the rules, so that a slip in their tables shows.
_TARGETS_BY_DTYPE = {
    "fp16": configs.TARGETS,
    "bf16": configs.TARGETS,
    "int8": configs.TARGETS,
    "fp32": _CDNA + _NVIDIA,
    "fp8": _WITH_FP8,
    "bf8": _WITH_FP8,
    "fp64": ("sm_90",),
}


class _Broken(Exception):
    """A property does not hold."""


class Case(NamedTuple):
    """A GEMM and a convolution, both built to be valid or both to be invalid."""

    gemm: KernelConfig
    conv: dict[str, Any]
    valid: bool


def draw_cases(arch: str | None, count: int, seed: int) -> Iterator[Case]:
    """Valid and invalid cases in turn, for one target or all. A longer run begins with the same ones."""
    pick = random.Random(seed).choice
    gemms, convs = sampling.operations(arch), sampling.conv_operations(arch)
    for index in range(count):
        valid = index % 2 == 0
        yield Case(
            sampling.draw_gemm(pick, gemms, valid=valid), sampling.draw_conv(pick, convs, valid=valid), valid
        )


def check_case(case: Case) -> Iterator[Finding]:
    """Try each property on the GEMM and on the convolution."""
    for name, check, subject in (
        ("GEMM validation", _gemm_validation, case.gemm),
        ("GEMM correction", _gemm_correction, case.gemm),
        ("GEMM expansion", _gemm_expansion, case.gemm),
        ("conv validation", _conv_validation, case.conv),
        ("conv correction", _conv_correction, case.conv),
        ("conv expansion", _conv_expansion, case.conv),
    ):
        yield _attempt(name, repr(subject), functools.partial(_on_a_copy, check, subject, case.valid))


def check_dtype_table() -> Iterator[Finding]:
    """Expand each dtype on each target."""
    for dtype, targets in _TARGETS_BY_DTYPE.items():
        for arch in configs.TARGETS:
            check = functools.partial(_dtype_support, dtype, arch, arch in targets)
            yield _attempt("dtypes by target", f"{dtype} on {arch}", check)


def _attempt(name: str, case: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, case, "passed", check())
    except _Broken as error:
        return Finding(name, case, "failed", str(error))
    except Exception as error:  # the case and the seed are worth more than a traceback
        return Finding(name, case, "failed", f"raised {type(error).__name__}: {error}")


def _on_a_copy(check: Callable[[Any, bool], str], subject: object, valid: bool) -> str:
    given = copy.copy(subject)
    remark = check(given, valid)
    _require(given == subject, f"the input was changed to {given!r}")
    return remark


def _require(holds: object, complaint: str) -> None:
    if not holds:
        raise _Broken(complaint)


def _require_verdict(accepted: bool, errors: str | None, valid: bool) -> str:
    _require(
        accepted == valid,
        f"a valid config was rejected: {errors}" if valid else "an invalid config was accepted",
    )
    _require(accepted != bool(errors), "the verdict and the errors disagree")
    return errors or "valid"


def _gemm_validation(config: KernelConfig, valid: bool) -> str:
    result = configs.validate_kernel_config(config)
    errors = "\n".join(result.errors) or None
    remark = _require_verdict(result.is_valid, errors, valid)
    as_dict = configs.validate_kernel_config(dataclasses.asdict(config), config.gfx_arch)
    _require(as_dict == (result.is_valid, errors), f"as a dict, its verdict is {as_dict}")
    fixed = dataclasses.replace(config, **result.suggested_fixes)
    _require(
        configs.validate_kernel_config(fixed).is_valid, f"the suggested fixes give the invalid {fixed!r}"
    )
    return remark


def _gemm_correction(config: KernelConfig, valid: bool) -> str:
    corrected, modified, explanations = configs.auto_correct_kernel_config(config)
    if valid:
        _require(
            corrected is config and not modified and not explanations, f"it was valid, yet gave {corrected!r}"
        )
        return "unchanged"
    errors = configs.validate_kernel_config(corrected).errors
    _require(not errors, f"the correction {corrected!r} is invalid: {'; '.join(errors)}")
    changed = [name for name, value in vars(corrected).items() if value != getattr(config, name)]
    _require(modified, "the correction is not flagged as modified")
    _require(set(IDENTITY).isdisjoint(changed), f"the dtype, layout or target changed, to {corrected!r}")
    _require_explained(changed, explanations)
    _require(configs.auto_correct_kernel_config(corrected) == (corrected, False, []), "it is not idempotent")
    for name in changed:
        undone = dataclasses.replace(corrected, **{name: getattr(config, name)})
        needed = name == "block_size" or not configs.validate_kernel_config(undone).is_valid
        _require(needed, f"the correction {corrected!r} is not the nearest: {name} could have stayed")
    return "\n".join(explanations)


def _require_explained(changed: Sequence[str], explanations: Sequence[str]) -> None:
    explained = sorted(line.partition(":")[0] for line in explanations)
    _require(explained == sorted(changed), f"it changed {sorted(changed)}, but explained {explained}")


def _gemm_expansion(config: KernelConfig, valid: bool) -> str:
    arch, shape = config.gfx_arch, TILE + WAVES + WARP_TILE
    decl = dataclasses.asdict(config) | _WILDCARDS
    expanded = configs.expand_declaration_with_arch_filter(decl, arch)
    _require(expanded, "nothing was expanded")
    _require(len({each["name"] for each in expanded}) == len(expanded), "two expansions share a name")
    for each in expanded:
        accepted, errors = configs.validate_kernel_config(each, arch)
        _require(accepted, f"the expansion {each['name']} is invalid: {errors}")
        moved = any(each[name] != decl[name] for name in TILE)
        _require(each.get("corrections") or not moved, f"the tile of {each['name']} changed without a word")
    if valid and config.pipeline in ("compv3", "compv4", "mem"):
        found = any(
            all(each[name] == getattr(config, name) for name in (*shape, "pipeline")) for each in expanded
        )
        _require(found, "the config itself is not among its expansions")
    return f"{len(expanded)} configs"


def _conv_validation(decl: dict[str, Any], valid: bool) -> str:
    return _require_verdict(*configs.validate_conv_kernel_config(decl, decl["arch"]), valid)


def _conv_correction(decl: dict[str, Any], valid: bool) -> str:
    corrected = _expand_conv(decl)
    explanations = corrected.pop("corrections", [])
    changed = [key for key, value in decl.items() if corrected[key] != value]
    _require(bool(changed) != valid, f"it was valid, yet gave {corrected}")
    _require_explained(changed, explanations)
    _require(_expand_conv(corrected) == corrected, "it is not idempotent")
    return "\n".join(explanations) or "unchanged"


def _conv_expansion(decl: dict[str, Any], valid: bool) -> str:
    first = _expand_conv(decl | _WILDCARDS)
    return ", ".join(f"{key}={first[key]}" for key in _WILDCARDS)


def _expand_conv(decl: dict[str, Any]) -> dict[str, Any]:
    expanded = configs.expand_conv_declaration_with_arch_filter(decl, decl["arch"])
    _require(len(expanded) == 1, f"{len(expanded)} convolutions were expanded, not one")
    (first,) = expanded
    accepted, errors = configs.validate_conv_kernel_config(first, decl["arch"])
    _require(accepted, f"the result {first} is invalid: {errors}")
    kept = all(first[key] == decl[key] for key in ("dtype", "layout", "conv_type", "arch"))
    _require(kept, f"the dtype, layout, direction or target changed, to {first}")
    return first


def _dtype_support(dtype: str, arch: str, expected: bool) -> str:
    expanded = configs.expand_declaration_with_arch_filter({"dtype_a": dtype, **_WILDCARDS}, arch)
    _require(
        bool(expanded) == expected,
        "nothing was expanded" if expected else "the target lacks it, yet it expands",
    )
    flagged = any("warnings" in each for each in expanded)
    _require(flagged == (arch == "gfx90a" and dtype in ("fp8", "bf8")), "missing hardware is flagged wrongly")
    return f"{len(expanded)} configs" + ", with no hardware" * flagged
