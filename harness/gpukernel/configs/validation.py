"""Says whether a GEMM config can be built, and if not, why."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, overload

from gpukernel.configs.faults import find_faults
from gpukernel.configs.field_types import settle_types
from gpukernel.configs.record import DEFAULTS, KernelConfig, Values, read_declaration
from gpukernel.configs.rules import fault
from gpukernel.configs.space import NoValidConfig, derived_fields, space_of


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
    """Check every rule, for `arch` or else the config's own target."""
    if isinstance(decl, KernelConfig):
        return _judge(DEFAULTS | vars(decl) | ({} if arch is None else {"gfx_arch": arch}))
    result = _judge(read_declaration(decl, arch or "gfx942"))
    return result.is_valid, "\n".join(result.errors) or None


def _judge(values: Values) -> ValidationResult:
    try:
        faults = settle_types(values)
        space = space_of(values)
    except NoValidConfig as error:
        return ValidationResult(False, [each.message for each in error.faults])
    faults += find_faults(space, values)
    fixes = {name: value for each in faults for name, value in each.remedy.items()}
    warnings = list(space.warnings)
    for name, value in derived_fields(space, values).items():
        if values[name] != value:
            warnings.append(
                fault({name: values[name]}, "follows from the other fields", {name: value}).message
            )
    return ValidationResult(not faults, [each.message for each in faults], warnings, fixes)


def stages(config: KernelConfig) -> int:
    """How many copies of the A and B tiles a valid config's kernel keeps in shared memory."""
    values = DEFAULTS | vars(config)
    settle_types(values)
    return space_of(values).family(values).stages(values)
