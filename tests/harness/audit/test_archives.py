from types import SimpleNamespace

import pytest

from gpukernel import DeviceError, Unsupported
from gpukernel.audit import (
    ArchiveCheckError,
    check_archive,
    check_archive_complete,
    check_archive_intact,
    check_archive_loads,
    check_archive_targets,
)
from gpukernel.kpack import KpackWriter, Manifest

from ..core.code_objects import code_object
from ..kpack.samples import KERNELS, flip, write


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.kpack"


def problems(check, *args, **options):
    with pytest.raises(ArchiveCheckError) as caught:
        check(*args, **options)
    return caught.value.problems


def test_a_good_archive_passes(path):
    check_archive(write(path, {("gemm", arch): code_object(arch) for arch in ("gfx942", "sm_90a")}))


def test_all_three_checks_report_together(path):
    code = code_object("gfx942")
    flip(write(path, {("a", "gfx942"): code, ("a", "gfx90a"): code, ("b", "gfx942"): code}), 100)
    damaged, missing, misfiled = problems(check_archive, path)
    assert "'a' for 'gfx942': checksum mismatch" in damaged
    assert "'b' is missing for 'gfx90a'" in missing
    assert "'a' for 'gfx90a' was compiled for gfx942" in misfiled


def test_intact(path):
    check_archive_intact(write(path), require_checksums=True)
    flip(path, -1)
    assert "table of contents" in problems(check_archive_intact, path)[0]
    check_archive_intact(write(path, checksums=False))
    assert problems(check_archive_intact, path, require_checksums=True) == [f"{path} has no checksums"]


def test_a_manifest_that_has_gone_stale(path):
    manifest = path.with_suffix(".kpm")
    Manifest.for_archives("c", "lib", [write(path)], folder=path.parent).write(manifest)
    check_archive_intact(manifest)
    check_archive_complete(manifest)
    write(path, KERNELS | {("new", "gfx942"): b""})
    found = "\n".join(problems(check_archive_intact, manifest))
    assert "bytes, not" in found and "has 3 kernels for 'gfx942', not 2" in found
    assert problems(check_archive_complete, manifest) == [f"{manifest}: kernel 'new' is missing for 'gfx90a'"]
    path.unlink()
    assert "is missing" in problems(check_archive_intact, manifest)[0]


def test_an_overlay_need_not_be_complete_but_its_base_must(path):
    kernels = {("a", "gfx90a"): b"", ("b", "gfx90a"): b"", ("a", "gfx90a:xnack-"): b""}
    check_archive_complete(write(path, kernels), names="a", targets="gfx90a:sramecc+:xnack+")
    write(path, kernels | {("c", "gfx90a:xnack-"): b""})
    assert problems(check_archive_complete, path) == [f"{path}: kernel 'c' is missing for 'gfx90a'"]


def test_required_names_and_targets(path):
    assert len(problems(check_archive_complete, write(path), names=["gone"])) == 2
    assert len(problems(check_archive_complete, path, targets=["gfx950"])) == 2


def test_an_undeclared_target_and_an_empty_archive_fail(path):
    assert "does not declare" in problems(check_archive_complete, write(path, arches=["gfx942"]))[0]
    assert problems(check_archive, write(path, {})) == [
        f"{path} holds no kernels",
        f"{path} holds no hsaco or cubin",
    ]


@pytest.mark.parametrize(
    ("compiled", "filed", "fits"),
    [
        ("gfx90a", "gfx90a:xnack-", True),
        ("gfx942:sramecc+:xnack-", "gfx942:xnack-:sramecc+", True),
        ("sm_90a", "sm_90", True),
        ("gfx90a:xnack+", "gfx90a", False),
        ("gfx90a:xnack+", "gfx90a:xnack-", False),
        ("sm_80", "sm_90", False),
        ("sm_80", "gfx942", False),
    ],
)
def test_code_must_run_wherever_its_target_is_chosen(path, compiled, filed, fits):
    write(path, {("k", filed): code_object(compiled)})
    if fits:
        check_archive_targets(path)
    else:
        assert problems(check_archive_targets, path)[0].endswith(f"was compiled for {compiled}")


def test_only_code_objects_are_held_to_a_target(path):
    with KpackWriter(path, "g", "f") as writer:
        writer.add("ptx", "sm_80", b".version 8.0", kind="ptx")
        writer.add("junk", "sm_80", b".version 8.0")
    (problem,) = problems(check_archive_targets, path)
    assert "'junk' for 'sm_80' is no code object" in problem


def test_a_long_list_is_cut_in_the_message_only(path):
    with pytest.raises(ArchiveCheckError, match=r"and 30 more$") as caught:
        check_archive_targets(write(path, {(f"k{index}", "gfx942"): b"" for index in range(50)}))
    assert len(caught.value.problems) == 50


def test_a_failure_points_at_the_users_line(pytester):
    write(pytester.path / "a.kpack", {})
    pytester.makepyfile("from gpukernel.audit import *\ndef test_it(): check_archive_complete('a.kpack')")
    result = pytester.runpytest("-p", "no:gpukernel", "-p", "no:hypothesispytest")
    result.stdout.fnmatch_lines(["E *ArchiveCheckError: a.kpack holds no kernels"])
    result.stdout.no_fnmatch_line("*archives.py*")
    result.stdout.no_fnmatch_line("*contextlib*")


class RecordingDevice:
    """Stands in for a driver, which needs a GPU."""

    def __init__(self, target, mode="hardware", refuses=None):
        self.info = SimpleNamespace(target=target, mode=mode, name="card")
        self.refuses, self.loaded = refuses, []

    def load_module(self, image):
        if image == self.refuses:
            raise DeviceError("invalid image")
        self.loaded.append(image)


def test_only_this_gpus_code_is_loaded(path):
    targets = ("gfx90a", "gfx90a:xnack+", "gfx90a:sramecc-", "gfx942", "sm_90a")
    write(path, {("k", target): code_object(target) for target in targets})
    for target, chosen in (("gfx90a:sramecc+:xnack+", targets[:2]), ("sm_90", targets[-1:])):
        check_archive_loads(device := RecordingDevice(target), path)
        assert device.loaded == [code_object(each) for each in chosen]
    device = RecordingDevice("gfx942", refuses=code_object("gfx942"))
    assert problems(check_archive_loads, device, path)[0].endswith("does not load on card: invalid image")


def test_a_cut_image_never_reaches_the_driver(path):
    write(path, {("k", "sm_80"): code_object("sm_80")[:500]})
    assert "truncated" in problems(check_archive_loads, device := RecordingDevice("sm_80"), path)[0]
    assert not device.loaded


@pytest.mark.parametrize("device", [RecordingDevice("gfx942", mode="emulated"), RecordingDevice("sm_90")])
def test_loading_nothing_is_not_a_pass(path, device):
    with pytest.raises(Unsupported):
        check_archive_loads(device, write(path))


def test_the_real_driver_loads_its_own_code_and_refuses_another_cards(gpu, path):
    if not gpu.arch.startswith("sm_"):
        pytest.skip("the AMD test objects are not linked")
    check_archive_loads(gpu, write(path, {("k", gpu.arch): code_object(gpu.arch)}))
    write(path, {("k", gpu.arch): code_object("sm_80" if gpu.arch == "sm_75" else "sm_75")})
    assert "does not load" in problems(check_archive_loads, gpu, path)[0]
