"""`Family`: a kernel, and the configs that it may be built with."""

from __future__ import annotations

import functools
import importlib
import itertools
import json
import runpy
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpukernel.configs.record import DEFAULTS, KernelConfig
from gpukernel.core.gemm import Gemm

if TYPE_CHECKING:
    from gpukernel.device import Device

Config = dict[str, Any]
MAX_CONFIGS = 100_000  # for one problem
_ALWAYS_STORED = (
    "tile_m",
    "tile_n",
    "tile_k",
    "wave_m",
    "wave_n",
    "wave_k",
    "warp_m",
    "warp_n",
    "warp_k",
    "pipeline",
)


@dataclass(frozen=True)
class Family:
    """What `gpukernel tune` sweeps.

    `run(problem, a, b, c, config=...)` is a `run` for `check_gemm` that also takes one config, as a dict.
    `configs` is a list of configs, a dict that gives the values of each parameter, or a function of
    `(problem, device)` that returns either. `prepare`, which also takes `config`, `compute` and `skip`
    are as in `check_gemm`. A config that raises `Unsupported` is left out for that problem.
    """

    run: Callable[..., object]
    configs: Any
    prepare: Callable[..., Any] | None = None
    compute: str | None = None
    skip: Sequence[str] = ()

    def configs_for(self, problem: Gemm, device: Device) -> list[Config]:
        given = self.configs(problem, device) if callable(self.configs) else self.configs
        if isinstance(given, Mapping):
            given = _grid(given)
        configs = [_as_dict(each) for each in itertools.islice(given, MAX_CONFIGS + 1)]
        if len(configs) > MAX_CONFIGS:
            raise ValueError(f"the family has more than {MAX_CONFIGS:,} configs for {problem.id}")
        return list({key_of(each): each for each in configs}.values())

    def bound(self, config: Config) -> tuple[Callable[..., object], Callable[..., Any] | None]:
        """Its `run` and `prepare` for one config."""
        return functools.partial(self.run, config=config), self.prepare and functools.partial(
            self.prepare, config=config
        )


def key_of(config: Config) -> str:
    try:
        return json.dumps(config, sort_keys=True)
    except TypeError:
        raise ValueError(f"a config may hold only numbers, booleans and text, not {config!r}") from None


@functools.cache
def load_family(name: str) -> Family:
    """From `module:attribute` or `file.py:attribute`."""
    home, _, attribute = name.rpartition(":")
    if not home:
        raise ValueError(f"name a family as file.py:attribute or module:attribute, not {name!r}")
    if home.endswith(".py"):
        sys.path.insert(0, str(Path(home).absolute().parent))
        names = runpy.run_path(str(Path(home).absolute()))
    else:
        try:
            names = {attribute: getattr(importlib.import_module(home), attribute, None)}
        except ModuleNotFoundError as error:
            raise ValueError(f"the family {name} cannot be imported: {error}") from None
    if not isinstance(names.get(attribute), Family):
        raise ValueError(f"{home} has no gpukernel.tuning.Family named {attribute!r}")
    family: Family = names[attribute]
    return family


def _grid(choices: Mapping[str, Iterable[Any]]) -> Iterable[Config]:
    return (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))


def _as_dict(config: KernelConfig | Mapping[str, Any]) -> Config:
    """What the problem and the device imply is left out of a `KernelConfig`."""
    if not isinstance(config, KernelConfig):
        return dict(config)
    fields = (each for each in vars(config).items() if not each[0].startswith(("dtype", "layout", "gfx")))
    return {
        name: value
        for name, value in fields
        if name in _ALWAYS_STORED or name.startswith("pad") or value != DEFAULTS[name]
    }
