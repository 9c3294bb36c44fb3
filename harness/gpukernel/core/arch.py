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
    is_family_target: bool = False  # as in sm_100f: without the instructions that sm_103 lacks

    @property
    def version(self) -> tuple[int, ...]:
        """Orders the architectures of one vendor."""
        return _version(self.name)

    @property
    def target(self) -> str:
        """The name to compile for. From Hopper on, a card's own instructions need the suffix `a`."""
        is_specific = self.vendor == "nvidia" and self.version >= (9, 0) and not self.is_family_target
        return self.full_name + "a" * is_specific

    @property
    def full_name(self) -> str:
        """The shortest name that `resolve` gives it back for."""
        return self.name + "f" * self.is_family_target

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
    Arch("sm_70", "nvidia", "Volta", 96 * _KIB, 80),
    Arch("sm_72", "nvidia", "Volta", 96 * _KIB, 8),
    Arch("sm_75", "nvidia", "Turing", 64 * _KIB, 40),
    Arch("sm_80", "nvidia", "Ampere", 163 * _KIB, 108),
    Arch("sm_86", "nvidia", "Ampere", 99 * _KIB, 82),
    Arch("sm_87", "nvidia", "Ampere", 163 * _KIB, 16),
    Arch("sm_89", "nvidia", "Ada", 99 * _KIB, 128, fp8_flavour="fn"),
    Arch("sm_90", "nvidia", "Hopper", 227 * _KIB, 132, fp8_flavour="fn", max_cluster=8),
    Arch("sm_100", "nvidia", "Blackwell", 227 * _KIB, 148, fp8_flavour="fn", max_cluster=8),
    Arch("sm_101", "nvidia", "Blackwell", 227 * _KIB, 20, fp8_flavour="fn", max_cluster=8),  # 13 says sm_110
    Arch("sm_103", "nvidia", "Blackwell", 227 * _KIB, 148, fp8_flavour="fn", max_cluster=8),
    Arch("sm_110", "nvidia", "Blackwell", 227 * _KIB, 20, fp8_flavour="fn", max_cluster=8),
    Arch("sm_120", "nvidia", "Blackwell", 99 * _KIB, 170, fp8_flavour="fn", max_cluster=8),
    Arch("sm_121", "nvidia", "Blackwell", 99 * _KIB, 48, fp8_flavour="fn", max_cluster=8),
    Arch("gfx900", "amd", "GCN5", 64 * _KIB, 64, lanes=64),
    Arch("gfx906", "amd", "GCN5", 64 * _KIB, 60, lanes=64),
    Arch("gfx908", "amd", "CDNA1", 64 * _KIB, 120, lanes=64),
    Arch("gfx90a", "amd", "CDNA2", 64 * _KIB, 110, lanes=64),
    Arch("gfx942", "amd", "CDNA3", 64 * _KIB, 304, lanes=64, fp8_flavour="fnuz"),
    Arch("gfx950", "amd", "CDNA4", 160 * _KIB, 256, lanes=64, fp8_flavour="fn"),
    Arch("gfx1010", "amd", "RDNA1", 64 * _KIB, 40),
    Arch("gfx1030", "amd", "RDNA2", 64 * _KIB, 80),
    Arch("gfx1031", "amd", "RDNA2", 64 * _KIB, 40),
    Arch("gfx1032", "amd", "RDNA2", 64 * _KIB, 32),
    Arch("gfx1100", "amd", "RDNA3", 64 * _KIB, 96),
    Arch("gfx1101", "amd", "RDNA3", 64 * _KIB, 60),
    Arch("gfx1102", "amd", "RDNA3", 64 * _KIB, 32),
    Arch("gfx1103", "amd", "RDNA3", 64 * _KIB, 12),
    Arch("gfx1150", "amd", "RDNA3.5", 64 * _KIB, 16),
    Arch("gfx1151", "amd", "RDNA3.5", 64 * _KIB, 40),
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
    return replace(ARCHS[name], is_family_target=True) if _names_a_family(arch) else ARCHS[name]


def of_card(target: str, *, shared_memory: int, lanes: int) -> Arch:
    """Describe a real card from its driver's figures, so that one that the table lacks works too."""
    name = base_name(target)
    model = nearest(name)
    if name not in ARCHS and model.name[:-1] != name[:-1]:
        model = replace(model, family="unknown")
    if name not in ARCHS and model.vendor == "amd":  # whose later GPUs may lack the earlier's instructions
        model = replace(model, fp8_flavour=None, family="GCN5" if name[:-1] == "gfx90" else model.family)
    return replace(model, name=name, shared_memory=shared_memory, lanes=lanes)


def nearest(target: str) -> Arch:
    """The vendor's latest architecture in the table that is no later than `target`, else its first."""
    name = base_name(target)
    kin = [arch for arch in _TABLE if arch.vendor == _vendor(name)]
    return next((arch for arch in reversed(kin) if arch.version <= _version(name)), kin[0])


def matches(target: str, pattern: str) -> bool:
    """Whether `target` fits a name, a family as `sm_100f`, a glob as `gfx94*`, or a bound as `>=sm_80`.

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
    if _names_a_family(wanted) and "sm_101" not in (name, first := base_name(wanted)):
        return name[:-1] == first[:-1] and name >= first
    opposites = {feature[:-1] + ("-" if feature[-1:] == "+" else "+") for feature in wanted.split(":")[1:]}
    return name == base_name(pattern) and opposites.isdisjoint(target.lower().split(":")[1:])


def _names_a_family(target: str) -> bool:
    return bool(re.fullmatch(r"(sm|compute)_?\d{3}f", target.strip().lower()))


def _vendor(name: str) -> Vendor:
    return "nvidia" if name.startswith("sm_") else "amd"


def _version(name: str) -> tuple[int, ...]:
    if _vendor(name) == "nvidia":
        return int(name[3:-1]), int(name[-1])
    return int(name[3:-2]), int(name[-2], 16), int(name[-1], 16)
