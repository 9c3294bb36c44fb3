"""Runs instruction forms on a device, and compares two devices' answers."""

import hashlib
import re
from pathlib import Path

import numpy as np

from gpukernel.compiler.records import VOID, Binary, Parameter
from gpukernel.device import Kernel
from tests.harness.emulator.ptx import operands
from tests.harness.emulator.ptx.forms import FORMS
from tests.harness.emulator.ptx.operands import BLOCK, FLOATS, THREADS, bits_of, element_bits, element_of

SAMPLE = Path(__file__).with_name("card_answers.json.gz")
FRAME = Path(__file__).with_name("frame.ptx").read_text()
FORMS_LINE = FRAME.splitlines().index("FORMS") + 1
KEPT = slice(None, None, 11)  # the threads whose approximate answers the sample has
_PLACEHOLDER = re.compile(r"([=?~])([a-z]\w+)(?:\*(\d+))?")


class Program:
    """One kernel, with a line for each form."""

    def __init__(self, names):
        self.inputs, self.results = {}, []
        self.text = FRAME.replace("FORMS", "\n".join(map(self._line, names)))

    def _line(self, name):
        before, after, sources = [], [], []

        def register(role, kind):
            held = f"%v{len(sources) + len(after)}"
            bits = max(bits_of(kind), 32 if role == "~" else 16)
            before.append(f".reg .{'pred' if kind == 'pred' else f'b{bits}'} {held};")
            if role == "=":
                place = f"[%out+{8 * THREADS * len(self.results)}]"
                self.results.append((name, kind))
                store = f"st.global.b{bits_of(kind)} {place},"
                after.append(
                    f"selp.b32 %word, 1, 0, {held}; {store} %word;" if kind == "pred" else f"{store} {held};"
                )
                return held
            row = self.inputs.setdefault((role, kind, len(sources)), len(self.inputs))
            sources.append(held)
            load = f"ld.global.b{bits} {'%word' if kind == 'pred' else held}, [%in+{8 * THREADS * row}];"
            before.append(load + f"setp.ne.u32 {held}, %word, 0;" * (kind == "pred"))
            return held

        def filled(match):
            registers = ", ".join(register(match[1], match[2]) for _ in range(int(match[3] or 1)))
            return f"{{{registers}}}" if match[3] else registers

        body = _PLACEHOLDER.sub(filled, FORMS[name])
        return f"{{ {''.join(before)} {body} {''.join(after)} {'bar.sync 0;' * ('%own' in body)} }}"

    def run(self, device):
        """Each form's results, a row for each."""
        make = {"?": operands.scalars, "~": operands.fragment}
        given = [make[role](kind, position) for role, kind, position in self.inputs]
        results = device.array(np.zeros((len(self.results), THREADS), np.uint64))
        pointers = (Parameter("pointer", 8, "void *", 8),) * 3
        kernel = Kernel(device, "forms", Binary("ptx", self.text.encode(), "forms", pointers, VOID))
        table, cells = (
            device.array(np.array(given or [[0]], np.uint64)),
            device.empty((THREADS, 2), np.uint64),
        )
        kernel(table, results, cells, grid=THREADS // BLOCK, block=BLOCK)
        rows = {}
        for (name, kind), row in zip(self.results, results.numpy(), strict=True):
            rows.setdefault(name, []).append(_with_one_nan(row, kind))
        return {name: np.array(each) for name, each in rows.items()}


def _parts(words, kind):
    bits = element_bits(kind)
    return [words >> shift & np.uint64(2**bits - 1) for shift in range(0, bits_of(kind), bits)]


def _with_one_nan(words, kind):
    """PTX does not say which NaN an instruction gives."""
    if element_of(kind) not in FLOATS:
        return words
    bits, places = element_bits(kind), FLOATS[element_of(kind)][1]
    nan = np.uint64(2 ** (bits - 1) - 1)
    infinity = nan - 1 if kind.startswith("e4m3") else nan >> places << places
    return sum(
        np.where(part & nan > infinity, nan, part) << bits * index
        for index, part in enumerate(_parts(words, kind))
    )


def digest(rows):
    return hashlib.sha256(rows.tobytes()).hexdigest()[:12]


def is_approximate(name):
    return ".approx" in name or ".full" in name


def _values(words, kind):
    parts, name = np.array(_parts(words, kind)), element_of(kind)
    if name == "bf16":
        parts, name = parts << 16, "f32"
    return parts.astype(f"u{int(name[1:]) // 8}").view(f"f{int(name[1:]) // 8}").astype(np.float64)


def beyond_bound(name, card, ours, threads=slice(None)):
    """Which of an approximate instruction's answers differ by more than PTX's bound and our own rounding."""
    opcode, *_, kind = name.split(".")
    exponent_bits, places = FLOATS[element_of(kind)]
    with np.errstate(all="ignore"):
        a, b, given = (_values(each, kind) for each in (card, ours, operands.scalars(kind, 0)[threads]))
        least = 2.0 ** (2 - 2 ** (exponent_bits - 1))
        ulp = np.maximum(np.abs(b), least) * 2.0**-places
        relative = {"tanh": 2.0**-11, "rsqrt": 2.0**-22.9}.get(opcode, 0) + 2.0**-20 * name.endswith(
            "ftz.f64"
        )
        absolute = {"lg2": 2.0**-22, "sin": 2.0**-14.7, "cos": 2.0**-14.7}.get(opcode, 0)
        is_bounded = (np.abs(given) <= 100 * np.pi) | (opcode not in ("sin", "cos"))
        bound = 2.5 * ulp + relative * np.abs(b) + absolute
        agrees = (a == b) | (np.isnan(a) & np.isnan(b)) | (np.abs(a - b) <= bound) & np.isfinite(b)
        return (~agrees & is_bounded).any(axis=0)


def in_batches(names):
    """Short programs, which an assembler takes quickly."""
    batch, size = [], 0
    for name in names:
        batch.append(name)
        if (size := size + len(FORMS[name])) > 3000:
            yield Program(batch)
            batch, size = [], 0
    if batch:
        yield Program(batch)
