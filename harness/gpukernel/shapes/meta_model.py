"""A model's linear layers, from transformers' own code on the meta device, which allocates nothing."""

from __future__ import annotations

import contextlib
import copy
import importlib
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

# These can name code to fetch and run: the repo's own, a kernel on the hub, or a quantizer.
_UNSAFE_FIELD = re.compile("auto_map|custom_pipelines|quantization_config|_name_or_path|.*_implementation.*")
_LAYER_COUNT = re.compile(r"(n|num)_(\w+_)?(layers?|blocks)|\w+_layers|depth")
_EXPERT_COUNT = re.compile(r"\w*(n|num)_(\w+_)?experts")
_MAX_LAYERS, _MAX_EXPERTS = 1024, 2**16
_HEADS = ("CAUSAL_LM", "SEQ_TO_SEQ_CAUSAL_LM", "MASKED_LM")
_ROUTED = re.compile("^(?!.*shared).*(expert|moe|put_linear)")
_TOWER = re.compile("vision|visual|image|audio")
_NO_PRODUCT = re.compile("emb|conv|norm|bias|A_log|sink|time_|^(.*\\.)?(D|ape|scale)$")


class Matrix(NamedTuple):
    """One weight, N x K, by its dotted name. `experts` counts its copies in a stacked tensor."""

    path: str
    n: int
    k: int
    head_dim: int = 0
    experts: int = 0


class MetaModel(NamedTuple):
    fields: dict[str, Any]  # of the language model's config, with the class's defaults filled in
    matrices: list[Matrix]


class NotBuilt(Exception):
    """`transformers` is missing, or gives no model for this config. The message says which."""


def build(document: Mapping[str, Any]) -> MetaModel:
    """Raises `NotBuilt`, or `ValueError` past the limits. Only transformers' own classes are used."""
    safe = _without_code(document)
    try:
        import torch
        import transformers
        from huggingface_hub import constants as hub
        from transformers import CONFIG_MAPPING
    except Exception:  # a broken install raises anything
        raise NotBuilt(
            "`pip install pytest-gpukernel[models]` reads any family that transformers has"
        ) from None
    release = f"transformers {transformers.__version__}"
    if safe.get("model_type") not in CONFIG_MAPPING:
        raise NotBuilt(f"{release} does not have it")
    from unittest import mock

    try:
        # Offline, as some families look for kernels or other configs on the hub.
        with _quiet(transformers.logging), mock.patch.object(hub, "HF_HUB_OFFLINE", True):
            config = CONFIG_MAPPING[safe["model_type"]].from_dict(safe)
            text = config if config.is_encoder_decoder else config.get_text_config()
            kind, has_head = _model_class(transformers, text)
            with torch.device("meta"):
                model = kind._from_config(copy.deepcopy(text), attn_implementation="eager")
    except Exception as error:  # each family validates its config in its own way
        reason = " ".join(str(error).split())
        raise NotBuilt(f"{release} cannot build it: {type(error).__name__}: {reason:.300}") from None
    fields = text.to_dict()
    fields |= {alias: fields.get(name) for alias, name in text.attribute_map.items() if name in fields}
    matrices = list(_matrices(model, torch.nn, fields.get("hidden_size")))
    if not has_head and fields.get("vocab_size") and fields.get("hidden_size"):
        matrices.append(Matrix("lm_head", fields["vocab_size"], fields["hidden_size"]))
    return MetaModel(fields, matrices)


def _without_code(section: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in section.items():
        limit = _MAX_LAYERS if _LAYER_COUNT.fullmatch(name) else _MAX_EXPERTS
        is_count = _LAYER_COUNT.fullmatch(name) or _EXPERT_COUNT.fullmatch(name)
        if is_count and isinstance(value, int | float) and value > limit:
            raise ValueError(f"'{name}' is {value}, past the limit of {limit:,}")
    return {
        name: _without_code(value) if isinstance(value, dict) else copy.deepcopy(value)
        for name, value in section.items()
        if not _UNSAFE_FIELD.fullmatch(name)
    }


@contextlib.contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Its remarks are on token ids and fast paths, which do not change a layer."""
    level = logging.get_verbosity()
    logging.set_verbosity(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.set_verbosity(level)


def _model_class(transformers: Any, config: Any) -> tuple[Any, bool]:
    """And whether it has its own head. The text part of a multimodal model may come only without one."""
    for head in _HEADS[bool(config.is_encoder_decoder) :]:
        if type(config) in (mapping := getattr(transformers, f"MODEL_FOR_{head}_MAPPING")):
            return mapping[type(config)], True
    if type(config) in transformers.MODEL_MAPPING:
        return transformers.MODEL_MAPPING[type(config)], False
    code = importlib.import_module(type(config).__module__.replace(".configuration_", ".modeling_"))
    kinds = (each for each in vars(code).values() if getattr(each, "config_class", None) is type(config))
    return next(each for each in kinds if "PreTrained" not in each.__name__), False


def _matrices(model: Any, nn: Any, hidden: int | None) -> Iterator[Matrix]:
    modules = dict(model.named_modules(remove_duplicate=False))
    head = model.get_output_embeddings()
    for path, module in modules.items():
        if _TOWER.search(path) or isinstance(module, nn.Embedding | nn.modules.conv._ConvNd):
            continue
        owner = modules[path.rpartition(".")[0]]
        head_dim = getattr(owner, "head_dim", None) or 0
        for name, weight in module.named_parameters(recurse=False):
            full, sizes = path if name == "weight" else f"{path}.{name}", tuple(weight.shape)
            is_linear = name == "weight" and isinstance(module, nn.Linear)
            if name == "weight" and type(module).__name__ == "Conv1D":  # GPT-2's, stored as K x N
                yield Matrix(full, sizes[1], sizes[0], head_dim)
            elif len(sizes) == 2 and path.endswith("experts.mlp"):  # DBRX's, joined along the experts' width
                count = module.moe_num_experts
                yield Matrix(full, *_of_stack(module, full, (sizes[0] // count, sizes[1]), hidden), 0, count)
            elif len(sizes) == 2 and (is_linear or not _NO_PRODUCT.search(full)):
                yield Matrix("lm_head" if module is head else full, sizes[0], sizes[1], head_dim)
            elif len(sizes) == 3 and min(sizes) > 1 and not _NO_PRODUCT.search(full):
                count = sizes[0] if _ROUTED.search(full) else 0
                yield Matrix(full, *_of_stack(module, full, sizes[1:], hidden), 0, count)


def _of_stack(module: Any, path: str, sizes: tuple[int, ...], hidden: int | None) -> tuple[int, int]:
    """N and K. Some families stack their experts as N x K, and others as K x N."""
    rows, columns = sizes
    if (rows == hidden) == (columns == hidden):
        return (columns, rows) if getattr(module, "is_transposed", False) else (rows, columns)
    other = columns if rows == hidden else rows
    is_down = re.search(r"down|output|w2|fc2", path.rpartition(".")[2])
    return (rows + columns - other, other) if is_down else (other, rows + columns - other)
