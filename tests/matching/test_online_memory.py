import numpy as np

from drivescape.matching.online import MEMORY_LAYOUT_ID
from drivescape.matching.online_memory import hash_layout


def test_memory_layout_id_equals_released_id():
    """Saved tracker states embed this id, so a change would make `Tracker.restore` reject them."""
    assert MEMORY_LAYOUT_ID == "ff00332731716f96"


def test_hash_layout_depends_on_bytes_and_not_on_field_names():
    def hash_fields(fields, shape=2, align=True):
        return hash_layout([(shape, np.dtype(fields, align=align))])

    fields = [("cost", "f8"), ("arc", "i4")]
    expected = hash_fields(fields)
    assert hash_fields([("weight", "f8"), ("link", "i4")]) == expected
    assert hash_fields([("cost", "f8"), ("arc", "f4")]) != expected
    assert hash_fields(fields[::-1]) != expected
    assert hash_fields(fields, shape=3) != expected
    assert hash_fields(fields, align=False) != expected
