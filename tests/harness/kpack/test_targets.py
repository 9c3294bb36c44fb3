import dataclasses
import json

import pytest

from gpukernel.kpack import KernelNotFound, KpackError, Manifest, compatible_targets, find_kernel

from .samples import build, flip, write


@pytest.mark.parametrize(
    ("target", "candidates"),
    [
        ("gfx942:sramecc+:xnack-", ["gfx942:sramecc+:xnack-", "gfx942:sramecc+", "gfx942:xnack-", "gfx942"]),
        ("gfx942:xnack-:sramecc+", ["gfx942:xnack-:sramecc+", "gfx942:xnack-", "gfx942:sramecc+", "gfx942"]),
        ("amdgcn-amd-amdhsa--gfx942::xnack+:", ["gfx942:xnack+", "gfx942"]),
        ("amdgcn-amd-amdhsa--", ["amdgcn-amd-amdhsa--"]),
        ("gfx9-4-generic", ["gfx9-4-generic"]),
        ("", []),
    ],
)
def test_candidates(target, candidates):
    assert compatible_targets(target) == candidates


def test_too_many_features_are_refused():
    with pytest.raises(KpackError, match="over the limit"):
        compatible_targets("gfx942" + ":a+" * 40)


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "blas_gfx90a.kpack", {("a", "gfx90a"): b"base a", ("b", "gfx90a"): b"base b"})
    write(tmp_path / "blas_gfx90a:xnack-.kpack", {("a", "gfx90a:xnack-"): b"overlay a"})
    archives = sorted(tmp_path.iterdir())
    Manifest.for_archives("blas", "lib", archives, folder=tmp_path).write(tmp_path / "blas.kpm")
    return tmp_path


@pytest.mark.parametrize(
    "files",
    [
        ["blas_gfx90a.kpack", "absent.kpack", "blas_gfx90a:xnack-.kpack"],
        ["blas_@GFXARCH@.kpack"],
        ["blas.kpm"],
    ],
)
def test_an_overlay_wins_and_the_base_fills_in(folder, files):
    paths = [folder / file for file in files]
    assert find_kernel("a", "gfx90a:sramecc+:xnack-", paths) == b"overlay a"
    assert find_kernel("b", "gfx90a:sramecc+:xnack-", paths) == b"base b"
    assert find_kernel("a", "gfx90a:xnack+", paths) == b"base a"
    assert find_kernel("a", ["gfx942", "gfx90a", "gfx90a:xnack-"], paths) == b"base a"


def test_the_first_archive_that_declares_the_target_wins():
    undeclared = build({("a", "gfx942"): b"0"}, arches=["gfx90a"])
    assert (
        find_kernel("a", "gfx942", [undeclared, *(build({("a", "gfx942"): n}) for n in (b"", b"2"))]) == b""
    )


@pytest.mark.parametrize(
    ("name", "arch", "file", "missing"),
    [
        ("a", "gfx90a", "absent.kpack", "archive"),
        ("a", "gfx942", "blas_gfx90a.kpack", "arch"),
        ("a", "gfx942", "blas.kpm", "arch"),
        ("c", "gfx90a", "blas.kpm", "kernel"),
    ],
)
def test_the_three_failures_differ(folder, name, arch, file, missing):
    with pytest.raises(KernelNotFound, match=file) as caught:
        find_kernel(name, arch, folder / file)
    assert caught.value.missing == missing


def test_a_damaged_overlay_is_not_passed_over(folder):
    flip(folder / "blas_gfx90a:xnack-.kpack", -1)
    with pytest.raises(KpackError, match="checksum mismatch"):
        find_kernel("a", "gfx90a:xnack-", folder / "blas.kpm")


@pytest.mark.parametrize("name", ["test_noop.kpm", "test_partial.kpm", "test_zstd.kpm"])
def test_rocm_manifests_read_as_expected_and_write_back(name, shared_data, tmp_path):
    expected = json.loads((shared_data / "kpack" / "expected.json").read_text())["manifests"][name]
    manifest = Manifest.read(shared_data / "kpack" / name)
    assert {"format_version": 1, **dataclasses.asdict(manifest)} == expected["decoded"]
    manifest.write(tmp_path / name)
    assert (tmp_path / name).read_bytes() == (shared_data / "kpack" / name).read_bytes()


def test_a_manifest_made_from_a_rocm_archive_is_the_one_rocm_made(shared_data):
    folder = shared_data / "kpack"
    made = Manifest.for_archives("test_zstd", "lib", [folder / "test_zstd.kpack"], folder=folder)
    assert made == Manifest.read(folder / "test_zstd.kpm")


def test_two_archives_cannot_share_a_target(folder):
    with pytest.raises(KpackError, match="declare gfx90a"):
        Manifest.for_archives("c", "p", [folder / "blas_gfx90a.kpack"] * 2, folder=folder)


def test_bad_manifests_are_refused(folder):
    whole = (folder / "blas.kpm").read_bytes()
    for content in (b"", whole[:-1], whole + b"\0", b"\x90", whole.replace(b"file", b"fold"), bytes(2 << 20)):
        (folder / "bad.kpm").write_bytes(content)
        with pytest.raises(KpackError, match=r"bad\.kpm"):
            Manifest.read(folder / "bad.kpm")
