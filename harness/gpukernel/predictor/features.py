"""What a model sees of a problem and a kernel: Composable Kernel's 72 features, and ours."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpukernel.predictor.requests import CATEGORIES, Columns

# Composable Kernel's figures for gfx950. Its models divide by this LDS size, though the card has more.
HARDWARE = {
    "num_cus": 256,
    "simds_per_cu": 4,
    "shader_engines": 32,
    "max_clock_mhz": 2400,
    "max_waves_per_cu": 32,
    "wavefront_size": 64,
    "lds_capacity": 65536,
    "l1_cache_kb": 32,
    "l2_cache_kb": 4096,
    "l3_cache_kb": 262144,
    "num_xcd": 8,
}
_AXES = "mnk"


def features(problem: Mapping[str, Any], kernels: Columns, hardware: Mapping[str, float]) -> dict[str, Any]:
    """Each by name, as a number or a column. A family without tiles has only the problem's and its own."""
    card = {**HARDWARE, **hardware}
    m, n, k = (np.float64(problem[axis]) for axis in _AXES)
    size = 1.0 if problem["dtype"].bits > 32 else problem["dtype"].bits / 8
    found: dict[str, Any] = {
        "M": m,
        "N": n,
        "K": k,
        "log2_M": np.log2(m),
        "log2_N": np.log2(n),
        "log2_K": np.log2(k),
        "log2_MNK": np.log2(m * n * k),
        "arithmetic_intensity": 2 * m * n * k / max((m * k + k * n + m * n) * size, 1),
        "aspect_ratio_mn": m / n,
        "aspect_ratio_mk": m / k,
        "aspect_ratio_nk": n / k,
        "layout": problem["layout"],
        "batch": problem["batch"],
        "split_k": problem["split_k"],
        **{f"alignment_{axis}": min(int(problem[axis]) & -int(problem[axis]), 256) for axis in _AXES},
        **{f"hw_{name}": value for name, value in card.items()},
        "hw_total_simds": card["num_cus"] * card["simds_per_cu"],
    }
    if "asked_compv4" not in kernels:
        # Rates span decades, so a model learns the ratio to a rough roofline with a fixed cost of launching.
        seconds = 2 * m * n * k / 2e14 + (m * k + k * n + m * n) * size / 2e12 + 3e-6 / problem["batch"]
        return found | _of_own_parameters(problem, kernels) | {"estimate": 2e-12 * m * n * k / seconds}
    found |= {**kernels, "split_k": np.maximum(kernels["split_k"], problem["split_k"])}
    found |= _of_tiles(found, size)
    found |= _of_schedule(found, size)
    return found | _of_ring(found)


def _of_own_parameters(problem: Mapping[str, Any], kernels: Columns) -> dict[str, Any]:
    """Any of them may be a tile's side."""
    found = {f"parameter_{name}": column for name, column in kernels.items()}
    for name, column in kernels.items():
        found |= {f"{axis}_over_{name}": problem[axis] / np.maximum(column, 1) for axis in _AXES}
    return found


def _of_tiles(f: Mapping[str, Any], size: float) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for axis in _AXES:
        extent, tile, pads = f[axis.upper()], f[f"tile_{axis}"], f[f"pad_{axis}"] != 0
        rest = extent % tile
        found |= {
            f"num_tiles_{axis}": np.ceil(extent / tile),
            f"tile_eff_{axis}": np.where(rest > 0, rest / tile, 1.0),
            f"ratio_{axis.upper()}_to_tile_{axis}": extent / tile,
            f"problem_smaller_than_tile_{axis}": extent < tile,
            f"needs_padding_{axis}": rest > 0,
            f"has_padding_when_needed_{axis}": (rest > 0) & pads,
            f"missing_required_padding_{axis}": (rest > 0) & ~pads,
        }

    def each(name: str) -> list[Any]:
        return [found[f"{name}_{axis}"] for axis in _AXES]

    shared = (f["tile_m"] + f["tile_n"]) * f["tile_k"] * size
    tiles = found["num_tiles_m"] * found["num_tiles_n"]
    return found | {
        "num_warps": f["warp_m"] * f["warp_n"] * f["warp_k"],
        "tile_volume": f["tile_m"] * f["tile_n"] * f["tile_k"],
        "tile_mn": f["tile_m"] * f["tile_n"],
        "lds_usage_estimate": shared,
        "lds_usage_ratio": shared / np.where(f["asked_compv4"], 32768, f["hw_lds_capacity"]),
        "total_output_tiles": tiles,
        "overall_tile_efficiency": np.prod(each("tile_eff"), axis=0),
        "cu_utilization": tiles / f["hw_num_cus"],
        "any_dim_too_small": np.any(each("problem_smaller_than_tile"), axis=0),
        "missing_any_required_padding": np.any(each("missing_required_padding"), axis=0),
    }


def _of_schedule(f: Mapping[str, Any], size: float) -> dict[str, Any]:
    """How blocks fill the card in waves, and what one of them must do. Trees cannot work these out."""
    cluster = f["cluster_m"] * f["cluster_n"] * f["split_k"]
    along_m, along_n = (np.ceil(f[f"num_tiles_{axis}"] / f[f"cluster_{axis}"]) for axis in "mn")
    blocks = along_m * along_n * f["batch"] * cluster
    # Clusters stay within a GPC, so large ones leave some SMs unused.
    slots = (
        np.maximum(np.where(cluster > 2, f["hw_num_cus"] * 10 // 11, f["hw_num_cus"]) // cluster, 1) * cluster
    )
    waves, busy = np.ceil(blocks / slots), np.minimum(blocks, slots)
    steps = np.ceil(f["num_tiles_k"] / f["split_k"])
    last_wave = blocks - (waves - 1) * slots
    # With stream-K, all SMs share the last wave's tiles, and spend a few steps on handing sums on.
    is_streamed = f["scheduler"] == CATEGORIES["scheduler"].index("streamk")
    sharers = np.where(is_streamed, np.minimum(slots / last_wave, 8), 1)
    all_steps = (waves - 1 + 1 / sharers) * steps + is_streamed * (3 + 2 * sharers)
    busy = np.minimum(busy * sharers, slots)
    fetched = (f["tile_m"] / f["cluster_n"] + f["tile_n"] / f["cluster_m"]) * f["tile_k"] * size
    least_bytes = f["batch"] * ((f["M"] + f["N"]) * f["K"] * size + 2 * f["M"] * f["N"])
    work = all_steps * f["tile_volume"] * size
    # In cycles, by round figures for any large card. A model learns the ratio to this.
    limits = (
        work / 8192,
        all_steps * f["lds_usage_estimate"] / 64,
        blocks * steps * fetched / 4096,
        least_bytes / 2048,
    )
    ends = waves * f["tile_mn"] / 32 + 4000
    estimate = _slowest(*limits) + ends
    swapped = f["swap_ab"] != 0
    return {
        "cluster_size": cluster,
        "blocks": blocks,
        "waves": waves,
        "busy": busy,
        "k_steps": steps,
        "wave_fill": blocks / (waves * f["hw_num_cus"]),
        "last_wave_fill": last_wave / slots,
        "tail_sharers": sharers,
        "steps_in_all": all_steps,
        "useful_m": f["M"] / (along_m * f["cluster_m"] * f["tile_m"]),
        "useful_n": f["N"] / (along_n * f["cluster_n"] * f["tile_n"]),
        "tile_x": np.where(swapped, f["tile_n"], f["tile_m"]),
        "tile_y": np.where(swapped, f["tile_m"], f["tile_n"]),
        "instruction_width": np.where(swapped, f["warp_tile_m"], f["warp_tile_n"]),
        "outputs_per_wave": f["tile_mn"] / f["num_warps"],
        "store_alignment": np.gcd(np.gcd(f["tile_n"].astype(np.int64), int(f["N"])), 64),
        "bytes_per_block": steps * fetched,
        "bytes_in_flight": busy * np.minimum(steps * fetched, 200_000),
        "reduced_per_block": f["tile_mn"] * (f["split_k"] > 1),
        "last_cluster_fill": blocks / cluster / np.maximum(16 // cluster, 1) / np.ceil(f["hw_num_cus"] / 18),
        "bytes_per_operation": fetched / f["tile_volume"],
        "rereads": blocks * steps * fetched / least_bytes,
        "megabytes": least_bytes / 1e6,
        **{
            f"share_{name}": limit / estimate
            for name, limit in zip(("math", "shared", "cache", "memory"), limits, strict=True)
        },
        "share_ends": ends / estimate,
        "estimate": 2 * f["batch"] * f["M"] * f["N"] * f["K"] / estimate * 1.75e-3,  # TFLOP/s at 1.75 GHz
    }


def _of_ring(f: Mapping[str, Any]) -> dict[str, Any]:
    """The same for a kernel that TMA feeds through a ring of stages, by figures fitted to an H100."""
    cluster, is_split = f["cluster_size"], f["split_k"] > 1
    is_streamed = f["scheduler"] == CATEGORIES["scheduler"].index("streamk")
    usable = np.select([cluster <= 2, cluster == 3, cluster == 6], [132, 117, 102], 120)
    slots = np.maximum(f["hw_num_cus"] * usable // 132 // cluster, 1) * cluster
    waves = np.ceil(f["blocks"] / slots)
    staging = 16384 * f["num_warps"] * (waves > 1) * ~is_split
    stages = np.maximum((227 * 1024 - staging) // f["lds_usage_estimate"], 2)
    # Rows past an operand's end are not loaded.
    rows_m, rows_n = (np.minimum(f[f"tile_{axis}"], f[axis.upper()]) for axis in "mn")
    line = f["lds_usage_estimate"] / (f["tile_m"] + f["tile_n"])
    loaded = (rows_m + rows_n) * line
    fetched = (rows_m / f["cluster_n"] + rows_n / f["cluster_m"]) * line * f["busy"]
    tensor_cores = f["tile_mn"] / 32 * (1 + 9.3 / np.maximum(f["instruction_width"], 1))
    step = _slowest(tensor_cores, loaded / 72, fetched / 6500, 1700 / (stages - 1)) + fetched / 163_000
    load = 0.7 * waves + 0.3 * f["blocks"] / f["hw_num_cus"]
    main = np.where(is_streamed, f["steps_in_all"] * step + 7100, load * f["k_steps"] * step)
    end = np.where(is_split, 130 * f["split_k"] + f["tile_mn"] / 2.3, f["tile_mn"] / 19)
    cycles = _slowest(main, f["megabytes"] * 1e6 / 1580) + waves * end + 800 * (cluster > 1) + 5000
    estimate = 2 * f["batch"] * f["M"] * f["N"] * f["K"] / cycles * 1.75e-3
    return {
        "ring_waves": waves,
        "ring_wave_fill": f["blocks"] / slots / waves,
        "ring_stages": stages,
        "ring_laps": f["k_steps"] / stages,
        "ring_bytes": np.minimum(stages, f["k_steps"]) * loaded,
        "ring_bytes_on_card": np.minimum(stages, f["k_steps"]) * fetched,
        "ring_bytes_loaded": loaded * f["steps_in_all"],
        "ring_sharers": f["cluster_m"] * f["cluster_n"],
        **{f"ring_patches_{axis}": np.ceil(f[f"num_tiles_{axis}"] / f[f"cluster_{axis}"]) for axis in "mn"},
        "ring_share_math": tensor_cores / step,
        "ring_share_cache": fetched / 6500 / step,
        "ring_gain": estimate / f["estimate"],
        "ring_estimate": estimate,
    }


def _slowest(*limits: Any) -> Any:
    """The largest, and a little more where others come near it."""
    return sum(each**4 for each in limits) ** 0.25
