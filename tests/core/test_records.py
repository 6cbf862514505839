from typing import Annotated, Protocol

import numpy as np
import pytest

from drivescape.core.arrays import Floats
from drivescape.core.records import Float32, Int32, make_dtype


class Sample(Protocol):
    is_valid: bool
    time_s: float
    speed_m_s: Float32
    link: Int32
    position: Annotated[Floats, (np.float64, 2)]


@pytest.mark.parametrize("align", [True, False])
def test_make_dtype_follows_annotations_in_order(align):
    fields = [("is_valid", "?"), ("time_s", "f8"), ("speed_m_s", "f4"), ("link", "i4")]
    expected = np.dtype([*fields, ("position", "f8", 2)], align=align)
    assert make_dtype(Sample, align=align) == expected
