"""What the PTX engine makes of text that is not quite PTX."""

import random
import re
from collections import Counter
from pathlib import Path

import pytest

from gpukernel import CompileError, Unsupported
from gpukernel.core.arch import resolve
from gpukernel.core.errors import DeviceError
from gpukernel.emulator.ptx import engine
from tests.harness.emulator.ptx.answers import FORMS_LINE, FRAME

SOURCE = Path(__file__).with_name("faults.cu")
ODD_WORDS = (*(bytes([each]) for each in b'{}[]();,@!|<>"%.-\0\xff'), b"/*", b"", b"0", b"-1", b"9" * 30)


def decode(hopper, statement):
    return engine.decode(FRAME.replace("FORMS", statement).encode(), "forms", "k.ptx", resolve(hopper.arch))


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("mov.u32 %word, %absent;", "%absent"),
        ("bra nowhere;", "nowhere"),
        ("add.u32 %word, %word;", "operand"),
        ("mov.u32 %word, 12z;", "'12z' is not a number"),
        ("mov.u32 %word, 1 / 0;", "divided by zero"),
        ("ld.global.u32 %word, [%in;", "a closing bracket"),
        (".reg .b33 %odd;", "'.b33' is not a type"),
        ("/* open", "never closed"),
        (f"mov.u32 %word, {'(' * 100_000}1{')' * 100_000};", "nested over 200 deep"),
        ("{" * 100_000 + "}" * 100_000, "nested over 200 deep"),
    ],
    ids=lambda text: text[:24],
)
def test_malformed_ptx_is_an_error_with_its_line(hopper, statement, cause):
    with pytest.raises(CompileError, match=rf"k\.ptx:{FORMS_LINE}: error: .*{cause}"):
        decode(hopper, statement)


def test_an_unknown_instruction_is_not_guessed(hopper):
    with pytest.raises(Unsupported, match=rf"add\.novel\.u32.*line {FORMS_LINE} of k\.ptx"):
        decode(hopper, "add.novel.u32 %word, %word, 1;")


def test_a_selector_of_bytes_is_lacking_and_not_malformed(hopper):
    with pytest.raises(Unsupported, match="vadd4"):
        decode(hopper, "vadd4.u32.u32.u32 %word.b10, %word.b0123, %word, %word;")


def damaged(text, rng):
    """With a few words swapped for others, and now and then cut short."""
    words = re.findall(rb"[\w%$]+|\s+|.", text)
    places = [at for at, word in enumerate(words) if not word.isspace()]
    for at in rng.sample(places, rng.randint(1, 3)):
        words[at] = rng.choice(ODD_WORDS) if rng.random() < 0.4 else words[rng.choice(places)]
    return b"".join(words[: rng.choice(places) if rng.random() < 0.05 else None])


def test_damaged_ptx_is_read_or_refused_and_never_crashes(hopper):
    text, rng, outcomes = hopper.kernel(SOURCE, "faults").binary.image, random.Random(0), Counter()
    entry = re.search(rb"\.entry (\w*faults\w*)", text)[1].decode()
    for _ in range(1000):
        try:
            engine.decode(damaged(text, rng), entry, "k.ptx", resolve(hopper.arch))
            outcomes["read"] += 1
        except (CompileError, Unsupported) as error:
            assert re.search(r"k\.ptx:\d+: |line \d+ of k\.ptx", str(error))
            outcomes["lacked" if isinstance(error, Unsupported) else "malformed"] += 1
        except DeviceError as error:  # the kernel's own name was hit
            assert "no such name" in str(error)
    assert min(outcomes[each] for each in ("read", "malformed", "lacked")) > 10, outcomes
