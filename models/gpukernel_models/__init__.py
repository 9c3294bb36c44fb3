"""Trained predictors. Each folder's `train_manifest.json` says what it learned from, and how well."""

from pathlib import Path

__all__ = ["model_dir"]


def model_dir(name: str) -> Path:
    """The folder of a model such as `gemm_universal_fp16_sm90`, for `gpukernel.predictor.Predictor`."""
    folders = {spec.parent.name: spec.parent for spec in Path(__file__).parent.glob("*/feature_spec.json")}
    if name not in folders:
        raise ValueError(f"there is no model {name!r}; use one of {', '.join(sorted(folders))}")
    return folders[name]
