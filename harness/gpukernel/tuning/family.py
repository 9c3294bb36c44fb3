"""`Family`: a kernel, and the configs that it may be built with."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import inspect
import itertools
import json
import sys
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpukernel.configs.record import DEFAULTS, KernelConfig
from gpukernel.core.gemm import Gemm
from gpukernel.core.problem import Problem
from gpukernel.tuning import autotune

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


@dataclass(frozen=True, repr=False)
class Sizes(Problem):
    """The problem of a family that has a reference: the arguments of its `inputs`, as attributes."""

    names: tuple[str, ...]
    sizes: tuple[int, ...]

    def __getattr__(self, name: str) -> int:
        if name not in vars(self).get("names", ()):
            raise AttributeError(name)
        return self.sizes[self.names.index(name)]

    def __repr__(self) -> str:
        return ", ".join(map("{}={}".format, self.names, self.sizes)) or "its inputs"

    @property
    def id(self) -> str:
        return "x".join(map(str, self.sizes)) or "inputs"


@dataclass(frozen=True)
class Family:
    """What `gpukernel tune` sweeps.

    `run(problem, a, b, c, config=...)` is a `run` for `check_gemm` that also takes one config, as a dict.
    `configs` is a list of dicts or of `triton.Config`s, a dict that gives the values of each parameter, or
    a function of `(problem, device)` that returns either. `prepare`, which also takes `config`, `compute`
    and `skip` are as in `check_gemm`. A config that raises `Unsupported`, or does not fit the card, is
    left out for that problem.

    `configs` may also be a kernel under `triton.autotune`. `run` then launches it as usual, and need not
    take `config`.

    For another contract, `problems` is a list of its problems, or a function that makes one from sizes,
    such as `Attention`. For any other kernel, `reference` and `inputs` are as in `check_kernel`, and so is
    `run`; `inputs` may take sizes after its generator, and `options` are that check's other keywords.
    """

    run: Callable[..., object]
    configs: Any
    prepare: Callable[..., Any] | None = None
    compute: str | None = None
    skip: Sequence[str] = ()
    _: KW_ONLY
    problems: Sequence[Problem] | Callable[..., Problem] | None = None
    reference: Callable[..., object] | None = None
    inputs: Any = None
    options: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if (self.reference is None) != (self.inputs is None) or (self.options and not self.reference):
            raise ValueError("a family's reference and inputs go together, and options need both")
        if self.reference and (self.problems or self.prepare):
            raise ValueError("a family with a reference takes neither problems nor prepare")

    def configs_for(self, problem: Problem, device: Device) -> list[Config]:
        """Each distinct one, as a dict."""
        if tuner := autotune.autotuner_of(self.configs):
            given: Any = map(autotune.keywords_of, tuner.configs)
        else:
            given = self.configs(problem, device) if callable(self.configs) else self.configs
        if isinstance(given, Mapping):
            given = _grid(given)
        configs = [_as_dict(each) for each in itertools.islice(given, MAX_CONFIGS + 1)]
        if len(configs) > MAX_CONFIGS:
            raise ValueError(f"the family has more than {MAX_CONFIGS:,} configs for {problem.id}")
        return list({key_of(each): each for each in configs}.values())

    def check(self, device: Device, *problem: Problem | int, seed: int | None = None) -> None:
        """Check every config on a problem, or on sizes. The error is the first's, and lists the rest."""
        __tracebackhide__ = True
        from gpukernel.tuning.measuring import check_all

        check_all(device, self, problem_of(self, *problem), seed)

    def bound(self, config: Config) -> tuple[Callable[..., object], Callable[..., Any] | None]:
        """Its `run` and `prepare` for one config."""
        prepare = self.prepare and functools.partial(self.prepare, config=config)
        tuner = autotune.autotuner_of(self.configs)
        if not tuner and not self.reference:
            return functools.partial(self.run, config=config), prepare
        signature = inspect.signature(self.run)
        given = {"config": config} if not tuner or "config" in signature.parameters else {}
        listed = tuner and next(each for each in tuner.configs if autotune.keywords_of(each) == config)

        def run(*arguments: object, **keywords: object) -> object:
            __tracebackhide__ = True
            with autotune.pinned(tuner, listed) if tuner else contextlib.nullcontext():
                return self.run(*arguments, **keywords, **given)

        # `check_kernel` tells from the parameters whether `run` takes its outputs or returns them.
        others = [each for each in signature.parameters.values() if each.name != "config"]
        run.__signature__ = signature.replace(parameters=others)  # type: ignore[attr-defined]
        return run, prepare


def problem_of(family: Family, *given: Any) -> Problem:
    """The family's problem of those sizes. A problem is returned as it is."""
    if given and isinstance(given[0], Problem):
        return given[0]
    sizes = "x".join(map(str, given)) or "none"
    if family.reference:
        names = size_names(family)
        if len(given) != len(names):
            raise ValueError(f"the family's inputs take {' x '.join(names) or 'no sizes'}, not {sizes}")
        return Sizes(names, given)
    if isinstance(family.problems, Sequence):
        raise ValueError("the family lists its own problems, and takes no sizes")
    try:
        return family.problems(*given) if family.problems else Gemm(*given)
    except TypeError as error:
        raise ValueError(f"the family cannot make a problem of the sizes {sizes}: {error}") from None


def size_names(family: Family) -> tuple[str, ...]:
    """Those that `inputs` needs after its generator."""
    parameters = inspect.signature(family.inputs).parameters.values() if callable(family.inputs) else ()
    return tuple(each.name for each in parameters if each.default is each.empty)[1:]


def checkable(family: Family, problem: Problem) -> Problem:
    """What the engine checks for one of the family's problems."""
    if not (isinstance(problem, Sizes) and family.reference):
        return problem
    from gpukernel.contracts.reference import Reference

    sizes = dict(zip(problem.names, problem.sizes, strict=True))
    inputs = functools.partial(family.inputs, **sizes) if sizes else family.inputs
    return Reference(family.reference, inputs, **family.options or {})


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
        names = vars(_module_at(Path(home).absolute()))
    else:
        try:
            names = {attribute: getattr(importlib.import_module(home), attribute, None)}
        except ModuleNotFoundError as error:
            raise ValueError(f"the family {name} cannot be imported: {error}") from None
    if not isinstance(names.get(attribute), Family):
        raise ValueError(f"{home} has no gpukernel.tuning.Family named {attribute!r}")
    family: Family = names[attribute]
    return family


def _module_at(path: Path) -> Any:
    """It has one name in every process, so that problems of its own classes can travel to workers."""
    sys.path.insert(0, str(path.parent))
    spec: Any = importlib.util.spec_from_file_location(f"_family_{zlib.crc32(bytes(path)):x}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _grid(choices: Mapping[str, Iterable[Any]]) -> Iterable[Config]:
    return (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))


def _as_dict(config: Any) -> Config:
    """What the problem and the device imply is left out of a `KernelConfig`."""
    if autotune.is_tritons(config, "Config"):
        if config.pre_hook or autotune.keywords_of(config) != config.all_kwargs():
            raise ValueError(
                "for a config with a pre_hook or a dtype, give the autotuned kernel as `configs`"
            )
        return autotune.keywords_of(config)
    if not isinstance(config, KernelConfig):
        return dict(config)
    fields = (each for each in vars(config).items() if not each[0].startswith(("dtype", "layout", "gfx")))
    return {
        name: value
        for name, value in fields
        if name in _ALWAYS_STORED or name.startswith("pad") or value != DEFAULTS[name]
    }
