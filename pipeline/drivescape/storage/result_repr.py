"""The one-line `repr` of an object that holds tables."""

from collections.abc import Mapping

import pyarrow as pa


def format_result_repr(type_name: str, attributes: Mapping[str, object]) -> str:
    """Return `type_name` with the row count of each of `attributes` that is a table."""
    row_counts = [
        f"{name}: {len(value):,} {'row' if len(value) == 1 else 'rows'}"
        for name, value in attributes.items()
        if isinstance(value, pa.Table)
    ]
    return f"<{type_name} {', '.join(row_counts)}>"
