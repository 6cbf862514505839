"""Resolving the driver id of each fix."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.tabular.source_table import Cells
from drivescape.traces.table import IDENTITY_COLUMNS


def resolve_driver_ids(traces: pa.Table) -> Cells:
    """Return each row's `driver_id`, else its `vehicle_id`, else its `trace_id`.

    A fallback id is prefixed if `traces` has a preferred column, so that vehicle 7 is never
    merged with driver 7.
    """
    first_column, *fallback_columns = _list_id_columns(traces)
    driver_ids = traces[first_column]
    for column in fallback_columns:
        if driver_ids.null_count:
            prefixed = pc.binary_join_element_wise(column.removesuffix("_id"), traces[column], " ")
            driver_ids = pc.coalesce(driver_ids, prefixed)
    return driver_ids


def find_driver_id_sources(traces: pa.Table) -> set[str]:
    """Return the names of the columns from which `resolve_driver_ids` takes at least one id."""
    sources = set()
    is_unresolved = np.ones(len(traces), bool)
    for column in _list_id_columns(traces):
        has_id = np.asarray(traces[column].is_valid())
        if (is_unresolved & has_id).any():
            sources.add(column)
        is_unresolved &= ~has_id
    return sources


def _list_id_columns(traces: pa.Table) -> list[str]:
    """Return the columns of `traces` that can identify a driver, in order of precedence."""
    return [name for name in (*IDENTITY_COLUMNS, "trace_id") if name in traces.column_names]
