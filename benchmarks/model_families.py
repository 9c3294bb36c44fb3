"""Finds the families whose layers follow from their config's fields, and writes `shapes/families.json`.

For each language model in transformers, it changes, empties and removes one field at a time, and compares
what the fields give with the model built on the meta device. Run it from the root; it takes minutes.
"""

import json
import re
import sys
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from gpukernel.shapes import hf_config, meta_model
from tests.harness.shapes.families import SIZES, built, shapes, small_config

TEXT_PARTS = [
    "qwen2_vl_text",
    "qwen2_5_vl_text",
    "qwen3_vl_text",
    "qwen3_vl_moe_text",
    "glm4v_text",
    "modernbert",
]
NO_LAYER = re.compile(
    r"token|output_(attentions|hidden)|return_dict|use_cache|rope_(par|th|sc)|position_emb|dropout|_bias|label"
    r"|chunk_size|window|num_hidden_layers|is_encoder_decoder|transformers|model_type|dtype|problem_type|^_"
    r"|architectures|tie_word"
)
GONE = object()


def agrees(config, gated):
    """A config that either side refuses misleads nobody."""
    try:
        ours = shapes(hf_config.from_fields(config, "", "", gated=gated))
        return ours == shapes(built(config))
    except (ValueError, meta_model.NotBuilt):
        return None


def changes(key, value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [1 if value != 1 else 2] if re.search("layer|dense|step", key) else [2 * value or 2]
    return [4 if "heads" in key else 64] if value is None else []


def rules_of(family):
    base, usual = small_config(family), transformers.CONFIG_MAPPING[family]().to_dict()
    gated = built(base).gated
    if not agrees(base, gated):
        return None
    defaults, only = {}, {}
    for key, value in ({"head_dim": None, "num_key_value_heads": None} | base).items():
        if NO_LAYER.search(key):
            continue
        if any(agrees(base | {key: other}, gated) is False for other in changes(key, value)):
            if key in SIZES and key in base:
                return None
            only[key] = value
        without = {name: each for name, each in base.items() if name != key}
        if key in base and not isinstance(value, float | str) and agrees(without, gated) is False:
            if shapes(hf_config.from_fields(without | {key: usual[key]}, "", "", gated=gated)) != shapes(
                built(without)
            ):
                return None
            defaults[key] = list(dict.fromkeys(usual[key])) if isinstance(usual[key], list) else usual[key]
    return {"gated": gated} | {
        name: found for name, found in (("defaults", defaults), ("only", only)) if found
    }


def main():
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    path = Path(hf_config.__file__).with_name("families.json")
    chosen = sys.argv[1:] or [*MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, *TEXT_PARTS]
    found = {name: rules for name, rules in json.loads(path.read_text()).items() if name not in chosen}
    for family in chosen:
        try:
            rules = rules_of(family)
        except Exception as error:  # its class's defaults make no model
            rules = None
            print(family, f"{error!r:.100}")
        if rules:
            found[family] = rules
        print(family, rules, flush=True)
    lines = (f' "{name}": {json.dumps(rules)}' for name, rules in sorted(found.items()))
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
