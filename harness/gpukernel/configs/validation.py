"""Says whether a GEMM config can be built, and if not, why."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

from gpukernel.configs.faults import find_faults
from gpukernel.configs.field_types import settle_types
from gpukernel.configs.record import DEFAULTS, KernelConfig, Values, gemm_terms, read_declaration
from gpukernel.configs.rules import Fault, brief, listed
from gpukernel.configs.space import IDENTITY, NoValidConfig, Space, derived_fields, space_of


@dataclass
class ValidationResult:
    """The verdict on a `KernelConfig`, true if it is valid. `suggested_fixes` maps fields to values."""

    is_valid: bool
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    suggested_fixes: dict[str, Any] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.is_valid


@overload
def validate_kernel_config(decl: KernelConfig, arch: str | None = None) -> ValidationResult: ...
@overload
def validate_kernel_config(decl: Mapping[str, Any], arch: str | None = None) -> tuple[bool, str | None]: ...
def validate_kernel_config(decl: Any, arch: str | None = None) -> Any:
    """Check every rule, for `arch`, or else the config's own target, or else gfx942.

    A `KernelConfig` gives a `ValidationResult`. A dict gives `(True, None)`, or `(False, text)` with one
    line for each broken rule.
    """
    if isinstance(decl, KernelConfig):
        values = vars(decl).copy() if len(vars(decl)) == len(DEFAULTS) else DEFAULTS | vars(decl)
        if arch is not None:
            values["gfx_arch"] = arch
        return _result(values)
    try:
        decl = gemm_terms(decl)
        values = read_declaration(decl, arch)
    except ValueError as error:
        return False, str(error)
    return verdict(judge(values)[1], decl)


def verdict(faults: Sequence[Fault], stated: Container[str]) -> tuple[bool, str | None]:
    """The answer for a dict. It says so where a field is at fault that the dict leaves out."""
    lines = []
    for each in faults:
        missing = [name for name in each.given if name not in stated and name not in IDENTITY]
        lines.append(
            f"{each.message} (missing, so left at the default: {listed(missing)})"
            if missing
            else each.message
        )
    return not lines, "\n".join(lines) or None


def judge(values: Values, conv_type: str | None = None) -> tuple[Space | None, list[Fault]]:
    """The broken rules, whose remedies are written to `values`, and the space unless it is empty."""
    try:
        faults = settle_types(values)
        space = space_of(values, conv_type)
    except NoValidConfig as error:
        return None, list(error.faults)
    return space, faults + find_faults(space, values)


def _result(values: Values) -> ValidationResult:
    space, faults = judge(values)
    errors = [each.message for each in faults]
    if space is None:
        return ValidationResult(False, errors)
    warnings = list(space.warnings)
    for name, value in derived_fields(space, values).items():
        if values[name] != value:
            warnings.append(
                f"{name}={brief(values[name])}: the other fields make it {value}; use {name}={value!r}"
            )
    fixes: Values = {}
    for each in faults:
        fixes |= each.remedy
    return ValidationResult(not faults, errors, warnings, fixes)


def stages(config: KernelConfig) -> int:
    """How many copies of the A and B tiles a valid config's kernel keeps in shared memory."""
    values = DEFAULTS | vars(config)
    settle_types(values)
    return space_of(values).family(values).stages(values)
