"""Runs every instruction form on a card and on the emulator, with 2,048 edge and random operands each.

It needs an sm_90 card and ptxas. From the project's root: python -m benchmarks.ptx_agreement [FILE].
FILE gets the card's answers; tests/harness/emulator/ptx/card_answers.json.gz is such a file.
"""

from __future__ import annotations

import gzip
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from gpukernel import Unsupported, open_device
from gpukernel.compiler.nvidia import install
from tests.harness.emulator.ptx import answers
from tests.harness.emulator.ptx.forms import FORMS

SHOWN = 12


def legal(names: list[str]) -> list[str]:
    """Those that the assembler takes."""
    nvcc = install.nvcc()
    assert nvcc, "ptxas comes with nvcc"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "forms.ptx").write_text(answers.Program(names).text + "stop before the slow part")
        command = [nvcc.resolve().with_name("ptxas"), "-arch=sm_90a", "forms.ptx"]
        log = subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr
    refused = {int(line) - answers.FORMS_LINE for line in re.findall(r"line (\d+); (?:error|fatal)", log)}
    kept = [name for index, name in enumerate(names) if index not in refused]
    return names if kept == names else legal(kept)


def main(path: str | None = None) -> None:
    card, emulator = open_device("cuda"), open_device("cpu", arch="sm_90")
    sample: dict[str, Any] = {}
    differing = 0
    for program in answers.in_batches(legal([*FORMS])):
        for name, real in program.run(card).items():
            is_approximate = answers.is_approximate(name)
            sample[name] = real[0, answers.KEPT].tolist() if is_approximate else answers.digest(real)
            try:
                ours = answers.Program([name]).run(emulator)[name]
            except Unsupported as error:
                print(error)
                continue
            wrong = np.argwhere(
                answers.beyond_bound(name, real[0], ours[0])[None] if is_approximate else real != ours
            )
            differing += bool(len(wrong))
            for row, thread in wrong[:SHOWN]:
                print(
                    f"{name}: result {row} of thread {thread} is "
                    f"{ours[row, thread]:#x}, not {real[row, thread]:#x}"
                )
    print(f"{len(sample) - differing} of {len(sample)} forms agree with {card.name}")
    if path:
        Path(path).write_bytes(
            gzip.compress(json.dumps({"card": card.name, "answers": sample}).encode(), mtime=0)
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
