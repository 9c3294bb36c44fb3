"""Built-in models, and finding any other by path or hub id."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from gpukernel.shapes.architecture import Experts, Indexer, LatentAttention, ModelConfig
from gpukernel.shapes.hf_config import read_hf_config

Model = str | os.PathLike[str] | ModelConfig
Models = Iterable[Model] | None

QWEN3_32B_CONFIG = ModelConfig(
    name="Qwen/Qwen3-32B",
    model_key="qwen332b",
    hidden_size=5120,
    intermediate_size=25600,
    num_attention_heads=64,
    num_kv_heads=8,
    head_dim=128,
    vocab_size=151936,
)
DEEPSEEK_V3_CONFIG = ModelConfig(
    name="deepseek-ai/DeepSeek-V3",
    model_key="deepseekv3",
    hidden_size=7168,
    intermediate_size=18432,
    num_attention_heads=128,
    num_kv_heads=1,
    head_dim=192,
    vocab_size=129280,
    mla=LatentAttention(
        q_lora_rank=1536, kv_lora_rank=512, qk_nope_head_dim=128, qk_rope_head_dim=64, v_head_dim=128
    ),
    experts=Experts(count=256, width=2048, top_k=8, shared_width=2048),
)
GLM_5_1_CONFIG = ModelConfig(
    name="zai-org/GLM-5.1",
    model_key="glm51",
    hidden_size=6144,
    intermediate_size=12288,
    num_attention_heads=64,
    num_kv_heads=1,
    head_dim=256,
    vocab_size=154880,
    mla=LatentAttention(
        q_lora_rank=2048, kv_lora_rank=512, qk_nope_head_dim=192, qk_rope_head_dim=64, v_head_dim=256
    ),
    indexer=Indexer(heads=32, head_dim=128),
    experts=Experts(count=256, width=2048, top_k=8, shared_width=2048),
)
LLAMA_3_70B_CONFIG = ModelConfig(
    name="meta-llama/Meta-Llama-3-70B",
    model_key="llama370b",
    hidden_size=8192,
    intermediate_size=28672,
    num_attention_heads=64,
    num_kv_heads=8,
    head_dim=128,
    vocab_size=128256,
    tp_sizes=(1, 4, 8, 16),
)
BUILT_IN_MODELS = (QWEN3_32B_CONFIG, DEEPSEEK_V3_CONFIG, GLM_5_1_CONFIG, LLAMA_3_70B_CONFIG)

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def resolve_config(model: Model) -> ModelConfig:
    """The figures of a built-in model, a `config.json`, a folder that holds one, or a hub id."""
    if isinstance(model, ModelConfig):
        return model
    if isinstance(model, str):
        model = model.strip()
        if built_in := _built_in(model):
            return built_in
    path = Path(model).expanduser()
    if model and path.exists():
        return _read_local(path)
    if not isinstance(model, str) or path.suffix.lower() == ".json":
        raise FileNotFoundError(f"there is no model config at {path}")
    if _HUB_ID.fullmatch(model):
        return read_hf_config(_download_config(model), name=model)
    raise ValueError(f"unknown model {model!r}: {_choices()}, or a hub id such as 'owner/name'")


def resolve_configs(models: Models = None) -> list[ModelConfig]:
    """Each named model once, or all built-in models if none is named."""
    if isinstance(models, str | os.PathLike):
        models = [models]
    return list(dict.fromkeys(map(resolve_config, models or ()))) or list(BUILT_IN_MODELS)


def _built_in(name: str) -> ModelConfig | None:
    def plain(text: str) -> str:
        return re.sub(r"[-_ ]", "", text.lower())

    for config in BUILT_IN_MODELS:
        if plain(name) in (plain(config.name), plain(config.name.partition("/")[2]), config.model_key):
            return config
    return None


def _choices() -> str:
    names = ", ".join(config.name for config in BUILT_IN_MODELS)
    return f"give a built-in model ({names}), the path of a config.json or its folder"


def _read_local(path: Path) -> ModelConfig:
    file = path / "config.json" if path.is_dir() else path
    if not file.exists():
        raise FileNotFoundError(f"the folder {path} holds no config.json")
    name = file.absolute().parent.name if file.name == "config.json" else file.stem
    return read_hf_config(file, name=name)


def _download_config(hub_id: str) -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise ValueError(
            f"unknown model {hub_id!r}: {_choices()}, or `pip install huggingface_hub` to fetch it"
        ) from None
    try:
        return Path(hf_hub_download(repo_id=hub_id, filename="config.json"))
    except Exception as error:  # The hub's errors share no base class across its versions.
        raise ValueError(f"could not fetch config.json of {hub_id!r} from the hub: {error}") from error
