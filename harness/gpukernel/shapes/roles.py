"""From a model's matrices to the layers that a server runs: which are fused, and how ranks split them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpukernel.shapes.architecture import Split, Weight
from gpukernel.shapes.meta_model import Matrix

_ATTENTION = re.compile(r"(?<!linear_)(attn|attention)|mixer$", re.IGNORECASE)
_IN_ATTENTION = {
    "q_proj": "q_proj|query|q|wq",
    "k_proj": "k_proj|key|k|wk",
    "v_proj": "v_proj|value|v|wv",
    "qkv_proj": "qkv_proj|query_key_value|c_attn|Wqkv|wqkv|qkv",
    "o_proj": "o_proj|out_proj|dense|c_proj|Wo|wo|o",
    "q_a_proj": "q_a_proj",
    "q_b_proj": "q_b_proj",
    "kv_a_proj": "kv_a_proj_with_mqa",
    "kv_b_proj": "kv_b_proj",
}
_IN_INDEXER = {"q_proj": "wq_b|q_b_proj", "k_proj": "wk", "weights_proj": "weights_proj"}
_IN_MLP = {
    "gate_proj": "gate_proj|w1|wi_0",
    "up_proj": "up_proj|gate_up_proj|w3|v1|wi_1|Wi|wi|fc1|fc_in|c_fc|dense_h_to_4h|input_linear",
    "down_proj": "down_proj|w2|Wo|wo|fc2|fc_out|c_proj|dense_4h_to_h|output_linear",
    "router": "router|gate",
}
_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("q_proj", "q_b_proj", "kv_b_proj", "qkv_proj", "up_proj", "gate_up_proj"), "n"),
    **dict.fromkeys(("o_proj", "down_proj"), "k"),
    **dict.fromkeys(("q_a_proj", "kv_a_proj", "router"), "whole"),
    "lm_head": "padded n",
}
_EXPERT_INDEX = re.compile(r"experts\.(?:expert_)?(\d+)\b")


def weights_of(matrices: Sequence[Matrix], heads: int) -> tuple[Weight, ...]:
    """The distinct ones. A layer whose role is unknown keeps its own name, and is never fused."""
    siblings: defaultdict[str, dict[str, Matrix]] = defaultdict(dict)
    for matrix in matrices:
        owner, _, name = matrix.path.rpartition(".")
        siblings[owner][_role(owner, name, siblings[owner])] = matrix
    return tuple(
        dict.fromkeys(each for owner, found in siblings.items() for each in _fused(owner, found, heads))
    )


def expert_count(matrices: Sequence[Matrix]) -> int:
    listed = (int(found[1]) + 1 for each in matrices if (found := _EXPERT_INDEX.search(each.path)))
    return max([0, *listed, *(each.experts for each in matrices)])


def _role(owner: str, name: str, taken: dict[str, Matrix]) -> str:
    if "indexer" in owner:
        roles = _IN_INDEXER
    elif _ATTENTION.search(owner) and not re.search("mlp|expert", owner):
        roles = _IN_ATTENTION
    else:
        roles = _IN_MLP
    if (re.search(r"\b(router|gate)$", owner) and not taken) or f"{owner}.{name}".endswith("mixer.gate"):
        return "router"
    if owner.endswith(("intermediate", "output")) and name == "dense" and roles is _IN_MLP:  # as in BERT
        return "up_proj" if owner.endswith("intermediate") else "down_proj"
    found = next((role for role, names in roles.items() if re.fullmatch(names, name)), name)
    if found == "o_proj" and "in_proj" in taken:  # of a state-space mixer
        found = name
    return name if found in taken else found


def _fused(owner: str, found: dict[str, Matrix], heads: int) -> Iterator[Weight]:
    if "indexer" in owner:
        yield from (Weight(f"indexer_{role}", each.n, each.k, "whole") for role, each in found.items())
        return
    kv_rows, kv_heads = _fuse_attention(found, heads)
    _fuse_mlp(found)
    for role, matrix in found.items():
        routed = bool(matrix.experts or _EXPERT_INDEX.search(matrix.path))
        if role in _SPLITS:
            is_shared = re.search("shared_(expert|mlp)", owner) is not None and role.endswith(
                ("up_proj", "down_proj")
            )
            name = "expert_" * routed + "shared_expert_" * is_shared + role
        else:
            name = "_".join(re.split(r"(?:^|\.)\d+\.|^model\.", matrix.path)[-1].split(".")[-2:])
        kv = (kv_rows, kv_heads) if role == "qkv_proj" else (0, 0)
        yield Weight(name, matrix.n, matrix.k, _SPLITS.get(role), routed, *kv)


def _fuse_attention(found: dict[str, Matrix], heads: int) -> tuple[int, int]:
    """Returns the rows of `qkv_proj` that give keys and values, and their heads."""
    parts = [found[role] for role in ("q_proj", "k_proj", "v_proj") if role in found]
    if "q_proj" in found and "k_proj" in found and len({each.k for each in parts}) == 1:
        query, key = parts[:2]
        others = {role: each for role, each in found.items() if each not in parts}
        found.clear()
        found |= {"qkv_proj": query._replace(n=sum(each.n for each in parts)), **others}
        return sum(each.n for each in parts[1:]), max(1, key.n * heads // (query.head_dim * heads or query.n))
    if "qkv_proj" in found:
        queries = found["o_proj"].k if "o_proj" in found else found["qkv_proj"].k
        rows = found["qkv_proj"].n - queries
        return rows, max(1, rows * heads // (2 * queries))
    return 0, 0


def _fuse_mlp(found: dict[str, Matrix]) -> None:
    gate, up, down = (found.get(role) for role in ("gate_proj", "up_proj", "down_proj"))
    if gate and up and (gate.n, gate.k) == (up.n, up.k):
        del found["gate_proj"]
        up = up._replace(n=2 * up.n)
    elif not (up and down and up.n == 2 * down.k):
        return
    others = {role: each for role, each in found.items() if role != "up_proj"}
    found.clear()
    found |= {"gate_up_proj": up, **others}
