"""The one table of GPU architectures, and the matching of their names.

Figures come from NVIDIA's CUDA C++ Programming Guide and AMD's ROCm hardware specifications.
"""

from __future__ import annotations

import fnmatch
import operator
import re
from dataclasses import dataclass, replace
from typing import Literal

Vendor = Literal["nvidia", "amd"]
_KIB = 1024


@dataclass(frozen=True)
class Arch:
    """What holds for every card of one architecture."""

    name: str
    vendor: Vendor
    family: str
    shared_memory: int  # the most that one block can have, in bytes
    multiprocessors: int  # of its best-known card, for planning where no card is at hand
    lanes: int = 32
    fp8_flavour: Literal["fn", "fnuz"] | None = None  # of its matrix instructions
    max_cluster: int = 1  # blocks
    max_threads: int = 1024  # per block

    @property
    def version(self) -> tuple[int, ...]:
        """Orders the architectures of one vendor."""
        return _version(self.name)

    @property
    def target(self) -> str:
        """The name to compile for: Hopper's own instructions need `sm_90a`."""
        return "sm_90a" if self.name == "sm_90" else self.name

    @property
    def static_shared_memory(self) -> int:
        """The most that a block gets without asking; NVIDIA's cards give more only as dynamic memory."""
        return 48 * _KIB if self.vendor == "nvidia" else self.shared_memory

    @property
    def max_block(self) -> tuple[int, int, int]:
        return (1024, 1024, 64 if self.vendor == "nvidia" else 1024)

    @property
    def max_grid(self) -> tuple[int, int, int]:
        return (2**31 - 1, 65535, 65535)

    def __str__(self) -> str:
        return self.name


_TABLE = (
    Arch("sm_75", "nvidia", "Turing", 64 * _KIB, 40),
    Arch("sm_80", "nvidia", "Ampere", 163 * _KIB, 108),
    Arch("sm_86", "nvidia", "Ampere", 99 * _KIB, 82),
    Arch("sm_87", "nvidia", "Ampere", 163 * _KIB, 16),
    Arch("sm_89", "nvidia", "Ada", 99 * _KIB, 128, fp8_flavour="fn"),
    Arch("sm_90", "nvidia", "Hopper", 227 * _KIB, 132, fp8_flavour="fn", max_cluster=8),
    Arch("sm_100", "nvidia", "Blackwell", 227 * _KIB, 148, fp8_flavour="fn", max_cluster=8),
    Arch("sm_120", "nvidia", "Blackwell", 99 * _KIB, 170, fp8_flavour="fn", max_cluster=8),
    Arch("gfx908", "amd", "CDNA1", 64 * _KIB, 120, lanes=64),
    Arch("gfx90a", "amd", "CDNA2", 64 * _KIB, 110, lanes=64),
    Arch("gfx942", "amd", "CDNA3", 64 * _KIB, 304, lanes=64, fp8_flavour="fnuz"),
    Arch("gfx950", "amd", "CDNA4", 160 * _KIB, 256, lanes=64, fp8_flavour="fn"),
    Arch("gfx1100", "amd", "RDNA3", 64 * _KIB, 96),
    Arch("gfx1200", "amd", "RDNA4", 64 * _KIB, 32, fp8_flavour="fn"),
    Arch("gfx1201", "amd", "RDNA4", 64 * _KIB, 64, fp8_flavour="fn"),
)
ARCHS = {arch.name: arch for arch in _TABLE}

_NVIDIA_NAME = re.compile(r"(?:sm|compute)_?(\d{2,3})[af]?")
_AMD_NAME = re.compile(r"(?:amdgcn-amd-amdhsa--)?(gfx\d{2,3}[0-9a-f])(?::\w+[+-])*")
_COMPARISON = re.compile(r"(>=|<=|==|>|<)\s*(.*)")
_OPERATORS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}


def base_name(name: str) -> str:
    """Reduce a target such as `sm_90a` or `gfx90a:sramecc+:xnack-` to its architecture's name."""
    text = name.strip().lower() if isinstance(name, str) else ""
    if match := _NVIDIA_NAME.fullmatch(text):
        return f"sm_{match[1]}"
    if match := _AMD_NAME.fullmatch(text):
        return match[1]
    raise ValueError(f"{name!r} is not an architecture; names read like sm_90 or gfx942")


def resolve(arch: Arch | str) -> Arch:
    """Look up an architecture by any of its target names."""
    if isinstance(arch, Arch):
        return arch
    name = base_name(arch)
    if name not in ARCHS:
        raise ValueError(f"unknown architecture {arch!r}; use one of {', '.join(ARCHS)}")
    return ARCHS[name]


def of_card(target: str, *, shared_memory: int, lanes: int) -> Arch:
    """Describe a real card from its driver's figures, so that one newer than the table works too."""
    name = base_name(target)
    kin = [arch for arch in _TABLE if arch.vendor == _vendor(name)]
    nearest = next((arch for arch in reversed(kin) if arch.version <= _version(name)), kin[0])
    return replace(nearest, name=name, shared_memory=shared_memory, lanes=lanes)


def matches(target: str, pattern: str) -> bool:
    """Whether `target` fits a name, a glob such as `gfx94*`, or a bound such as `>=sm_80`.

    A bound never matches the other vendor. Features in a pattern (`gfx90a:xnack-`) must not
    contradict the target's.
    """
    name, wanted = base_name(target), pattern.strip().lower()
    if comparison := _COMPARISON.fullmatch(wanted):
        bound = base_name(comparison[2])
        holds = _OPERATORS[comparison[1]]
        return _vendor(name) == _vendor(bound) and bool(holds(_version(name), _version(bound)))
    if any(character in wanted for character in "*?["):
        return fnmatch.fnmatchcase(name, wanted)
    opposites = {feature[:-1] + ("-" if feature[-1:] == "+" else "+") for feature in wanted.split(":")[1:]}
    return name == base_name(pattern) and opposites.isdisjoint(target.lower().split(":")[1:])


def _vendor(name: str) -> Vendor:
    return "nvidia" if name.startswith("sm_") else "amd"


def _version(name: str) -> tuple[int, ...]:
    if _vendor(name) == "nvidia":
        return int(name[3:-1]), int(name[-1])
    return int(name[3:-2]), int(name[-2], 16), int(name[-1], 16)
