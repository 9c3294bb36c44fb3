"""Against Composable Kernel's own tables, by a judge that shares no code with the rules."""

import csv
import itertools
import json

import pytest

from gpukernel.configs import (
    KernelConfig,
    auto_correct_kernel_config,
    expand_declaration_with_arch_filter,
    validate_kernel_config,
)

ARCHS = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1200", "gfx1201"]
DTYPES = ["fp16", "bf16", "fp32", "fp8", "bf8", "int8"]
TILES = "32x32x16 64x64x32 128x128x32 256x256x64 128x256x32 256x128x32 100x100x50 17x17x17 512x512x128"
WAVES = "1x1x1 1x2x1 2x1x1 2x2x1 1x4x1 4x1x1 2x4x1 4x2x1 3x3x1 5x5x1 1x1x2"
WARPS = "16x16x16 16x16x32 32x32x8 32x32x16 48x48x24 64x64x32"
PIPELINES = ["compv3", "compv4", "flatmma", "invalid_pipeline"]
SCHEDULERS = ["intrawave", "interwave", "invalid_scheduler"]


def sizes(name, texts):
    return [
        {f"{name}_{axis}": int(size) for axis, size in zip("mnk", text.split("x"), strict=True)}
        for text in texts.split()
    ]


@pytest.fixture(scope="module")
def specs(shared_data):
    return json.loads((shared_data / "ck" / "arch_specs.json").read_text())


def warp_tiles(specs, arch, dtype):
    key = f"{dtype}_{dtype}_{'int32' if dtype == 'int8' else 'fp32'}"
    return specs["architectures"][arch]["warp_tile_combos"].get(key, [])


def is_sound(specs, arch, c):
    card = specs["architectures"][arch]
    tile, waves, warp = ([c[f"{name}_{axis}"] for axis in "mnk"] for name in ("tile", "wave", "warp"))
    budget = specs["pipeline_lds_budget"].get(c["pipeline"])
    return bool(
        budget
        and c["scheduler"] in ("intrawave", "interwave")
        and [c["pipeline"], c["epilogue"], c["scheduler"]]
        not in specs["unsupported_trait_combos"]["combinations"]
        and waves in card["warp_configs"]
        and warp in warp_tiles(specs, arch, c["dtype_a"])
        and all(
            t > 0 and t % (v * w) == 0 == t % unit
            for t, v, w, unit in zip(tile, waves, warp, (16, 16, 8), strict=True)
        )
        and (tile[0] + tile[1]) * tile[2] * specs["element_sizes"][c["dtype_a"]]
        <= card["lds_capacity_kb"] * 1024 * budget["value"]
    )


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.slow
def test_over_the_stress_grid_exactly_the_sound_are_accepted_and_only_sound_ones_made(specs, arch):
    grid = itertools.product(
        DTYPES, sizes("tile", TILES), sizes("wave", WAVES), sizes("warp", WARPS), PIPELINES, SCHEDULERS
    )
    count = accepted = 0
    for dtype, tile, waves, warp, pipeline, scheduler in grid:
        config = KernelConfig(
            dtype,
            dtype,
            dtype,
            **tile,
            **waves,
            **warp,
            pipeline=pipeline,
            scheduler=scheduler,
            gfx_arch=arch,
        )
        is_valid = validate_kernel_config(config).is_valid
        assert is_valid == is_sound(specs, arch, vars(config)), config
        if warp_tiles(specs, arch, dtype):
            corrected, was_modified, _ = auto_correct_kernel_config(config)
            assert was_modified != is_valid
            assert is_sound(specs, arch, vars(corrected)), (config, corrected)
        count, accepted = count + 1, accepted + is_valid
    assert count * len(ARCHS) == 256_608
    assert accepted


@pytest.mark.parametrize("arch", ["gfx908", *ARCHS])
@pytest.mark.parametrize("dtype", DTYPES)
def test_expansion_has_every_sound_config_of_the_original_and_no_other_kind(specs, arch, dtype):
    for tile in sizes("tile", TILES):
        declared = {
            "dtype_a": dtype,
            **tile,
            "wave_m": -1,
            "warp_m": -1,
            "pipeline": "*",
            "scheduler": "*",
            "epilogue": "cshuffle",
        }
        found = expand_declaration_with_arch_filter(declared, arch)
        assert bool(found) == bool(warp_tiles(specs, arch, dtype))
        assert all(is_sound(specs, arch, each) for each in found)
        assert len({each["name"] for each in found}) == len(found)
        choices = (
            specs["architectures"][arch]["warp_configs"],
            warp_tiles(specs, arch, dtype),
            PIPELINES[:2],
            SCHEDULERS[:2],
        )
        for waves, warp, pipeline, scheduler in itertools.product(*choices):
            named = {
                f"{name}_{axis}": size
                for name, triple in (("wave", waves), ("warp", warp))
                for axis, size in zip("mnk", triple, strict=True)
            }
            original = {**declared, **named, "pipeline": pipeline, "scheduler": scheduler}
            assert not is_sound(specs, arch, original) or any(
                original.items() <= each.items() for each in found
            )
        assert all(("corrections" in each) == (not tile.items() <= each.items()) for each in found)


def test_the_measured_best_kernels_are_accepted(shared_data):
    with (shared_data / "ck" / "oracle_fp8_rcr_gfx950.csv").open() as file:
        names = [row["oracle_best_kernel"] for row in csv.DictReader(file)]
    assert len(names) == 168
    assert all(
        validate_kernel_config(KernelConfig.from_benchmark_name(name, "gfx950")).is_valid for name in names
    )
