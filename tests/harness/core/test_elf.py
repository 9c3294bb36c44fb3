import contextlib
import struct
import sys
from pathlib import Path

import pytest

from gpukernel.core.elf import code_target, sections

from .code_objects import code_object


@pytest.mark.parametrize("target", ["sm_75", "sm_80", "sm_90", "sm_90a", "sm_100", "sm_100a", "sm_120a"])
def test_cubins_of_cuda_13(target):
    assert code_target(code_object(target)) == ("cubin", target)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_cubins_in_the_older_abi(target):
    """These are an empty kernel from ptxas 12.6."""
    image = Path(__file__).with_name(f"cuda12_{target}.cubin").read_bytes()
    assert image[8] == 7
    assert code_target(image) == ("cubin", target)


@pytest.mark.parametrize(
    "target",
    [
        *("gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx9-4-generic"),
        *("gfx90a:xnack+", "gfx90a:sramecc-", "gfx942:sramecc+:xnack-"),
    ],
)
def test_amd_code_objects(target):
    assert code_target(code_object(target)) == ("hsaco", target)


def test_an_amd_processor_newer_than_the_table_is_read_from_the_note():
    note = ".amdgpu_metadata\namdhsa.version: [1, 2]\namdhsa.kernels: []\n"
    note += "amdhsa.target: amdgcn-amd-amdhsa--gfx1310\n.end_amdgpu_metadata\n"
    named, nameless = (
        image[:48] + b"\xee" + image[49:] for image in (code_object("gfx1201", note), code_object("gfx1201"))
    )
    assert code_target(named).arch == "gfx1310"
    with pytest.raises(ValueError, match="unknown AMD processor number 0xee"):
        code_target(nameless)


def test_sections():
    found = sections(code_object("gfx942"))
    assert found[".text"].startswith(struct.pack("<I", 0xBF810000))  # s_endpgm
    assert found[".bss"] == b""
    assert ".text.noop" in sections(code_object("sm_80"))


def test_counts_that_stand_in_the_first_section_header():
    image = bytearray(code_object("gfx942"))
    table, rows, names = struct.unpack_from("<Q12xHH", image, 40)
    struct.pack_into("<QI", image, table + 32, rows, names)
    struct.pack_into("<HH", image, 60, 0, 0xFFFF)
    assert sections(bytes(image)) == sections(code_object("gfx942"))


def test_other_files_are_refused():
    with pytest.raises(ValueError, match="not GPU code"):
        code_target(Path(sys.executable).read_bytes())
    with pytest.raises(ValueError, match="not a 64-bit ELF file"):
        code_target(b".version 8.0")


def test_damage_raises_only_value_error():
    image = code_object("gfx942")
    for position in range(len(image)):
        with pytest.raises(ValueError):
            sections(image[:position])
        with contextlib.suppress(ValueError):
            sections(image[:position] + b"\xff" + image[position + 1 :])
