"""Shapes anywhere on Earth, buffered in metres and projected into the plane of a map.

A map's projection distorts lengths far from its centre, so each part of a shape is buffered in a
projection that is centred on that part.
"""

from typing import NamedTuple, Self

import numpy as np
import shapely

from drivescape.core.arrays import Bools, Floats, Geometries, Ints
from drivescape.core.geodesy import LocalProjection, compute_mean_positions, to_unit_vectors

# A longer straight edge is curved in another projection.
_MAX_EDGE_LENGTH_DEG = 0.05
_MAX_EDGE_LENGTH_M = 2000.0
# They overlap, so that a cut adds no border.
_OCTANTS = [
    shapely.box(west - 0.1, south - 0.1, west + 90.1, south + 90.1)
    for west in range(-180, 180, 90)
    for south in (-90, 0)
]
# It contains every projected position that is not within a kilometre of the centre's antipode.
_WHOLE_PLANE = shapely.box(-1e12, -1e12, 1e12, 1e12)


class LocalShapes(NamedTuple):
    """The connected parts of shapes, each in metres in a `LocalProjection` of its own."""

    shape: Ints  # the index of the shape that the part belongs to
    centre_lonlat: Floats
    geometry: Geometries
    radius_m: Floats

    @classmethod
    def from_lonlat(cls, geometries: Geometries, radius_m: Floats) -> Self:
        """Split and project `geometries`, each of which has a buffer of `radius_m`."""
        parts, shape = _split_shapes(geometries)
        # Other edges are straight in longitude and latitude, as GeoJSON defines them.
        is_planar = ~_crosses_antimeridian(parts)
        parts[is_planar] = shapely.segmentize(parts[is_planar], _MAX_EDGE_LENGTH_DEG)
        lonlat, part = shapely.get_coordinates(parts, return_index=True)
        vector_sums = np.zeros((len(parts), 3))
        np.add.at(vector_sums, part, to_unit_vectors(lonlat))
        centre_lonlat = compute_mean_positions(vector_sums)
        xy = LocalProjection(*centre_lonlat[part].T).to_xy(lonlat)
        return cls(shape, centre_lonlat, shapely.set_coordinates(parts, xy), radius_m[shape])

    def compute_areas_m2(self) -> Floats:
        """Return the approximate area of each shape, with its buffer."""
        return np.bincount(self.shape, shapely.area(self.geometry) + np.pi * self.radius_m**2)

    def project_boxes(self, margin_m: float, projection: LocalProjection) -> Geometries:
        """Return polygons that contain those of `project_buffers`, and are cheaper to compute."""
        padding_m = np.outer(self.radius_m + margin_m + 1, [-1, -1, 1, 1])
        bounds = shapely.bounds(self.geometry).reshape(-1, 4) + padding_m
        return self._project_polygons(shapely.box(*bounds.T), projection)

    def project_buffers(self, margin_m: float, projection: LocalProjection) -> Geometries:
        """Return each part with its buffer, grown by `margin_m`, in the plane of `projection`."""
        geometries = shapely.make_valid(self.geometry)
        polygons = shapely.buffer(geometries, self.radius_m + margin_m, quad_segs=16)
        # A part that is too narrow to shrink keeps its size, so that it can be entered.
        narrow = shapely.is_empty(polygons)
        polygons[narrow] = shapely.buffer(geometries[narrow], self.radius_m[narrow], quad_segs=16)
        return self._project_polygons(polygons, projection)

    def _project_polygons(self, polygons: Geometries, projection: LocalProjection) -> Geometries:
        """Convert one of `polygons` for each part from the part's plane to that of `projection`."""
        antipode = np.array([[projection.lon + 180, -projection.lat]])
        antipode_xy = LocalProjection(*self.centre_lonlat.T).to_xy(antipode)
        is_inverted = shapely.contains_xy(polygons, antipode_xy)
        polygons = shapely.segmentize(polygons, _MAX_EDGE_LENGTH_M)
        xy, part = shapely.get_coordinates(polygons, return_index=True)
        lonlat = LocalProjection(*self.centre_lonlat[part].T).to_lonlat(xy)
        polygons = shapely.set_coordinates(polygons, projection.to_xy(lonlat))
        # The antipode is at infinity, so the inside of a ring around it becomes the outside.
        outsides = shapely.make_valid(polygons[is_inverted])
        polygons[is_inverted] = shapely.difference(_WHOLE_PLANE, outsides)
        return polygons


def _split_shapes(geometries: Geometries) -> tuple[Geometries, Ints]:
    """Return the connected parts of `geometries` and the index of each one's geometry.

    A part that is wider than a hemisphere fits no single projection, so it is cut into octants.
    """
    parts, shape = _split_collections(geometries)
    west, _, east, _ = shapely.bounds(parts).reshape(-1, 4).T
    is_wide = (east - west > 180) & ~_crosses_antimeridian(parts)
    tiles = shapely.intersection(shapely.make_valid(parts[is_wide])[:, None], _OCTANTS)
    tile_parts, tile = _split_collections(tiles.ravel())
    return (
        np.r_[parts[~is_wide], tile_parts],
        np.r_[shape[~is_wide], shape[is_wide][tile // len(_OCTANTS)]],
    )


def _split_collections(geometries: Geometries) -> tuple[Geometries, Ints]:
    """Return the non-empty points, lines and polygons in `geometries`, with their indices."""
    parts, index = shapely.get_parts(geometries, return_index=True)
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, parent = shapely.get_parts(parts, return_index=True)
        index = index[parent]
    is_empty = shapely.is_empty(parts)
    return parts[~is_empty], index[~is_empty]


def _crosses_antimeridian(parts: Geometries) -> Bools:
    """Return whether each of `parts` has an edge that is shorter across the antimeridian.

    An edge from -180 to 180 degrees does not count, since it circles the Earth.
    """
    lines = np.where(shapely.get_dimensions(parts) == 2, shapely.get_exterior_ring(parts), parts)
    lonlat, part = shapely.get_coordinates(lines, return_index=True)
    span_deg = abs(np.diff(lonlat[:, 0]))
    is_crossing = (span_deg > 180) & (span_deg < 360) & (part[1:] == part[:-1])
    return np.bincount(part[1:][is_crossing], minlength=len(parts)) > 0
