import re
from pathlib import Path

import numpy as np
import pytest

from gpukernel import KernelCheckError, check_kernel, open_device
from gpukernel.core import journal, settings

SOURCE = Path(__file__).with_name("dropped.cu")


@pytest.mark.parametrize("name", re.findall(r"__global__ void (\w+)", SOURCE.read_text()))
def test_a_read_that_races_is_blamed_only_if_its_value_is_used(name):
    with settings.override(engine="ptx"):
        device = open_device("cpu", arch="sm_80")
    kernel, x = device.kernel(SOURCE, name), np.arange(1, 65, dtype=np.int32)

    def check(used):
        check_kernel(device, lambda x, y: kernel(x, y, used, grid=1, block=64), np.copy, [x], vary=False)

    with journal.listening((heard := []).append):
        check(used=0)
    remarks = [each.text for each in heard if isinstance(each, journal.Remark)]
    assert any(re.search(r"dropped.cu:\d+ races, but its value is dropped", each) for each in remarks)
    with pytest.raises(KernelCheckError, match="a data race on"):
        check(used=1)
