"""Looking up the speed limit that applies to a link, direction and time."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.geodesy import LocalProjection
from drivescape.core.local_time import MAX_TIME_S, MIN_DATED_TIME_S, is_dated
from drivescape.roads.graph import Graph, arc_to_link, is_forward, link_to_arc
from drivescape.roads.limits.schedules import LimitCondition, evaluate_condition
from drivescape.storage.contracts.speed_limits import LIMIT_COLUMNS, LIMIT_SOURCES
from drivescape.storage.result_repr import format_result_repr
from drivescape.storage.tables import nan_to_null

_TAGGED = LIMIT_SOURCES.index("tagged")
_UNLIMITED = LIMIT_SOURCES.index("unlimited")
_DEFAULT = LIMIT_SOURCES.index("default")
_DEFAULT_UNLIMITED = LIMIT_SOURCES.index("default_unlimited")
_CONDITIONAL = LIMIT_SOURCES.index("conditional")
_UNKNOWN = -1
_MAX_CACHED_ARCS = 256

type _ConditionalLimits = Sequence[tuple[float, LimitCondition]]  # (km/h, condition)


class SpeedLimit(NamedTuple):
    """The speed limit on one link, in one direction, at one time.

    Attributes
    ----------
    kmh : float or None
        The limit in km/h. None if it is unknown or the road is unlimited; see `source`.
    source : str or None
        One of "tagged", "code", "vehicle", "unlimited", "default", "default_unlimited" and
        "conditional". None if the limit is unknown.
    certain : bool
        False if the limit is unknown, is a default, or depends on a condition that cannot be
        evaluated.
    ceiling_kmh : float or None
        The upper bound of the limit, so only a higher speed is certainly speeding. Infinity if the
        road may be unlimited, and None if the limit is unknown.
    """

    kmh: float | None
    source: str | None
    certain: bool
    ceiling_kmh: float | None


class LimitArrays(NamedTuple):
    """The fields of `SpeedLimit` as arrays, with NaN or null instead of None.

    Attributes
    ----------
    kmh : numpy.ndarray of float
        The limit in km/h. NaN if it is unknown or the road is unlimited.
    source : pyarrow.Array of str
        The source of the limit. Null if the limit is unknown.
    certain : numpy.ndarray of bool
        Whether the limit is known, is not a default and depends on no unevaluated condition.
    ceiling_kmh : numpy.ndarray of float
        The upper bound of the limit. Infinity if the road may be unlimited, and NaN if unknown.
    """

    kmh: Floats
    source: pa.Array
    certain: Bools
    ceiling_kmh: Floats

    def to_columns(self) -> dict[str, pa.Array]:
        """Return the `LIMIT_COLUMNS` of a result table, by name."""
        is_unknown = np.asarray(self.source.is_null(), bool)
        arrays = nan_to_null(self.kmh), self.source, pa.array(self.certain, mask=is_unknown)
        return {column.name: array for column, array in zip(LIMIT_COLUMNS, arrays, strict=True)}


class _EncodedLimit(NamedTuple):
    """A `SpeedLimit` in numeric form."""

    kmh: float  # infinity if unlimited, NaN if unknown
    source: int  # index into LIMIT_SOURCES, or _UNKNOWN
    certain: bool
    ceiling_kmh: float


class _EncodedLimitArrays(NamedTuple):
    """The fields of `_EncodedLimit` as arrays."""

    kmh: Floats
    source: Ints
    certain: Bools
    ceiling_kmh: Floats


class ArcLimit(NamedTuple):
    """The unconditional and conditional speed limits of one arc."""

    unconditional: _EncodedLimit
    conditional: _ConditionalLimits

    def get_limit_at(self, time_s: float) -> SpeedLimit:
        """Return the limit at the Unix time `time_s`, which is NaN if unknown."""
        limit = _apply_conditions(self.unconditional, self.conditional, time_s)
        return SpeedLimit(
            limit.kmh if math.isfinite(limit.kmh) else None,
            None if limit.source == _UNKNOWN else LIMIT_SOURCES[limit.source],
            limit.certain,
            None if math.isnan(limit.ceiling_kmh) else limit.ceiling_kmh,
        )


class SpeedLimits:
    """The speed limit lookup of a map, available as `RoadMap.speed_limits`.

    Parameters
    ----------
    links : pyarrow.Table
        The map's `links` table.
    conditional_limits : pyarrow.Table
        The map's `conditional_limits` table.
    graph : Graph
        The map's search arrays, which provide the positions for sunrise and sunset.
    """

    def __init__(self, links: pa.Table, conditional_limits: pa.Table, graph: Graph) -> None:
        self._links = links
        self._conditional_limits = conditional_limits
        self._graph = graph
        self._get_arc_limit = lru_cache(_MAX_CACHED_ARCS)(
            lambda arc: self.get_arc_limits(np.array([arc]))[0]
        )

    def __repr__(self) -> str:
        tables = {"links": self._links, "conditional_limits": self._conditional_limits}
        return format_result_repr("SpeedLimits", tables)

    def __reduce__(self) -> tuple[Any, ...]:
        return SpeedLimits, (self._links, self._conditional_limits, self._graph)

    def at(self, link_id: int, forward: bool, time_s: float = math.nan) -> SpeedLimit:
        """Look up the speed limit for one link, direction and time.

        Parameters
        ----------
        link_id : int
            The link.
        forward : bool
            Whether travel is in the link's direction.
        time_s : float, optional
            The Unix time in seconds. With NaN, the default, or a time before 1985, time conditions
            are not evaluated, and a limit that depends on one is uncertain.

        Returns
        -------
        SpeedLimit
            A named tuple of `kmh`, `source`, `certain` and `ceiling_kmh`.
        """
        return self._get_arc_limit(link_to_arc(link_id, not forward)).get_limit_at(time_s)

    def along(
        self, link_id: ArrayLike, forward: ArrayLike, time_s: ArrayLike = math.nan
    ) -> LimitArrays:
        """Look up the speed limits for arrays of links, directions and times.

        Parameters
        ----------
        link_id : array_like of int
            The links. The value -1, for an unmatched fix, gives an unknown limit.
        forward : array_like of bool
            Whether travel is in each link's direction.
        time_s : array_like of float, optional
            The Unix times in seconds. With NaN, the default, or a time before 1985, time conditions
            are not evaluated, and a limit that depends on one is uncertain.

        Returns
        -------
        LimitArrays
            A named tuple of the arrays `kmh`, `source`, `certain` and `ceiling_kmh`.
        """
        arcs = link_to_arc(np.asarray(link_id, np.int64), ~np.asarray(forward, bool))
        limits = self._get_unconditional_limits(arcs)
        if len(rows := np.flatnonzero(np.isin(arcs, self._conditional_arcs))):
            minutes = np.broadcast_to(np.floor(np.asarray(time_s, float) / 60), len(arcs))[rows]
            self._update_conditional_rows(limits, rows, arcs[rows], minutes)
        sources = pa.array(limits.source, mask=limits.source == _UNKNOWN)
        return LimitArrays(
            kmh=np.where(np.isinf(limits.kmh), np.nan, limits.kmh),
            source=pa.array(LIMIT_SOURCES).take(sources),
            certain=limits.certain,
            ceiling_kmh=limits.ceiling_kmh,
        )

    def get_arc_limits(self, arcs: Ints) -> list[ArcLimit]:
        """Return the unconditional and conditional limits of each of `arcs`."""
        rows = zip(*(array.tolist() for array in self._get_unconditional_limits(arcs)), strict=True)
        return [
            ArcLimit(_EncodedLimit(*row), self._get_conditional_limits(arc))
            for arc, row in zip(arcs.tolist(), rows, strict=True)
        ]

    def _update_conditional_rows(
        self, limits: _EncodedLimitArrays, rows: Ints, arcs: Ints, unix_minutes: Floats
    ) -> None:
        """Apply conditional limits to `rows` of `limits`, once per distinct arc and minute."""
        unix_minutes = np.where(is_dated(60 * unix_minutes), unix_minutes, -1)
        keys = (arcs << 32) + unix_minutes.astype(np.int64) + 1
        _, unique_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
        unique_rows = zip(*(array[rows[unique_indices]].tolist() for array in limits), strict=True)
        results = [
            _apply_conditions(_EncodedLimit(*row), self._get_conditional_limits(arc), 60 * minute)
            for row, arc, minute in zip(
                unique_rows,
                arcs[unique_indices].tolist(),
                unix_minutes[unique_indices].tolist(),
                strict=True,
            )
        ]
        for array, values in zip(limits, zip(*results, strict=True), strict=True):
            array[rows] = np.array(values)[inverse]

    def _get_unconditional_limits(self, arcs: Ints) -> _EncodedLimitArrays:
        """Return the limits of `arcs` if no condition is true. A negative arc is unknown."""
        link_ids = pa.array(arc_to_link(arcs), mask=arcs < 0)
        kmh, source = _read_link_limits(self._links, link_ids, is_forward(arcs))
        is_default = (source == _DEFAULT) | (source == _DEFAULT_UNLIMITED)
        ceiling_kmh = self._links["speed_limit_ceiling_kmh"].take(link_ids).to_numpy()
        return _EncodedLimitArrays(
            kmh=kmh,
            source=source,
            certain=~is_default & (source != _UNKNOWN),
            ceiling_kmh=np.where(is_default, np.fmax(kmh, ceiling_kmh), kmh),
        )

    def _get_conditional_limits(self, arc: int) -> _ConditionalLimits:
        return self._conditional_limits_by_arc.get(int(arc), ())

    @cached_property
    def _conditional_arcs(self) -> Ints:
        """The arc of each row of the `conditional_limits` table."""
        table = self._conditional_limits
        return link_to_arc(table["link_id"].to_numpy(), ~np.asarray(table["forward"], bool))

    @cached_property
    def _conditional_limits_by_arc(self) -> dict[int, list[tuple[float, LimitCondition]]]:
        arcs = self._graph.arcs[self._conditional_arcs]
        lonlat = LocalProjection(*self._graph.centre).to_lonlat(np.c_[arcs["end_x"], arcs["end_y"]])
        column_names = ("limit_kmh", "condition", "time_zone", "country")
        limits_by_arc: dict[int, list[tuple[float, LimitCondition]]] = {}
        for arc, (lon, lat), kmh, text, time_zone, country in zip(
            self._conditional_arcs.tolist(),
            np.round(lonlat, 1).tolist(),
            *(self._conditional_limits[name].to_pylist() for name in column_names),
            strict=True,
        ):
            condition = LimitCondition(text, time_zone, country, lat=lat, lon=lon)
            limits_by_arc.setdefault(arc, []).append((kmh or math.inf, condition))
        return limits_by_arc


def get_posted_limits_kmh(links: pa.Table) -> Floats:
    """Return each arc's unconditional limit, or NaN if it is unknown, unlimited or a default."""
    arcs = np.arange(2 * len(links))
    kmh, source = _read_link_limits(links, arc_to_link(arcs), is_forward(arcs))
    return np.where(source < _UNLIMITED, kmh, np.nan)


def _read_link_limits(
    links: pa.Table, link_ids: Ints | pa.Array, forward: Bools
) -> tuple[Floats, Ints]:
    """Return the unconditional limits (infinity if unlimited) and their `LIMIT_SOURCES` indices."""

    def take_column(suffix: str) -> pa.ChunkedArray:
        return links[f"speed_limit_{suffix}"].take(link_ids)

    kmh = pc.if_else(forward, take_column("forward_kmh"), take_column("backward_kmh")).to_numpy()
    forward_sources = take_column("source")
    backward_sources = pc.coalesce(take_column("backward_source"), forward_sources)
    source_names = pc.if_else(forward, forward_sources, backward_sources)
    # A format 1 map has null sources, and contains only tagged limits.
    source = pc.index_in(source_names, pa.array(LIMIT_SOURCES)).fill_null(_TAGGED).to_numpy()
    is_unlimited = (source == _UNLIMITED) | (source == _DEFAULT_UNLIMITED)
    kmh = np.where(is_unlimited & np.isnan(kmh), np.inf, kmh)
    return kmh, np.where(np.isnan(kmh), _UNKNOWN, source)


def _apply_conditions(
    unconditional: _EncodedLimit, conditional: _ConditionalLimits, time_s: float
) -> _EncodedLimit:
    """Return the last of the `conditional` limits that is true at `time_s`, or `unconditional`.

    A later condition that cannot be evaluated makes the result uncertain.
    """
    if not conditional:
        return unconditional
    unix_minute = int(time_s // 60) if MIN_DATED_TIME_S <= time_s < MAX_TIME_S else None
    limit = unconditional
    for kmh, condition in conditional:
        is_active = evaluate_condition(condition, unix_minute)
        if is_active:
            source = _CONDITIONAL if math.isfinite(kmh) else _UNLIMITED
            limit = _EncodedLimit(kmh, source, certain=True, ceiling_kmh=kmh)
        elif is_active is None and kmh != limit.kmh:
            # `max` returns a NaN first argument, so an unknown ceiling remains unknown.
            limit = limit._replace(certain=False, ceiling_kmh=max(limit.ceiling_kmh, kmh))
    return limit
