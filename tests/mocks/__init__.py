"""Stand-ins for the vendors' libraries, which the real Python bindings load."""

import subprocess
from pathlib import Path

from gpukernel.emulator.source import host


def build(source, library):
    library.parent.mkdir(parents=True, exist_ok=True)
    options = ["-std=c++17", "-O1", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", "-o", library]
    subprocess.run([host.program(), Path(__file__).with_name(source), *options, "-ldl"], check=True)
