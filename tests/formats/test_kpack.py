from pathlib import Path

import pytest

from gpukernel.audit import check_archive_intact
from gpukernel.kpack import Manifest, PackedKernelArchive

FOLDER = Path(__file__).with_name("kpack")


@pytest.mark.parametrize(("file", "arch"), [("v1-none.kpack", "gfx942"), ("v1-zstd.kpack", "sm_90a")])
def test_version_1_archives_open_whole(file, arch):
    archive = PackedKernelArchive.read(FOLDER / file)
    assert archive.checksums and archive.gfx_arches == [arch]
    assert archive.get_kernel("gemm", arch) == b"gemm " * 20
    assert archive.get_kernel("lib/a.so#0", arch) == b"a"
    assert archive.toc["gemm"][arch]["metadata"] == {"tile": [128, 64]}


def test_a_version_1_manifest_opens_whole():
    assert Manifest.read(FOLDER / "v1.kpm").kpack_files["sm_90a"].file == "v1-zstd.kpack"
    check_archive_intact(FOLDER / "v1.kpm", require_checksums=True)
