"""The interpreter gives the answers that a card gave. benchmarks/ptx_agreement.py records them."""

import gzip
import json

import numpy as np

from tests.harness.emulator.ptx import answers
from tests.harness.emulator.ptx.forms import FORMS


def agrees(name, card, ours):
    if not answers.is_approximate(name):
        return answers.digest(ours) == card
    return not answers.beyond_bound(name, np.uint64(card), ours[0, answers.KEPT], answers.KEPT).any()


def test_every_form_agrees_with_the_card(hopper):
    sample = json.loads(gzip.decompress(answers.SAMPLE.read_bytes()))["answers"]
    names = [name for name in sample if name in FORMS]
    assert len(names) > 2700
    ours = (each for program in answers.in_batches(names) for each in program.run(hopper).items())
    assert [name for name, rows in ours if not agrees(name, sample[name], rows)] == []
