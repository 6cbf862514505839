"""Geodesic distances, and the local projection in which a map's geometry is searched."""

from typing import Any, NamedTuple

import numpy as np
lazy from pyproj import Geod

from drivescape.core.arrays import Floats

_EQUATOR_RADIUS_M = 6_378_137.0
_ECCENTRICITY_SQUARED = 6.69437999014e-3

METRES_PER_DEGREE = 111_195.0


def compute_step_lengths_m(lonlat: Floats) -> Floats:
    """Return the WGS84 geodesic distances between consecutive rows of `lonlat`."""
    return np.asarray(Geod(ellps="WGS84").line_lengths(lonlat[:, 0], lonlat[:, 1]))


def compute_distances_m(start_lonlat: Floats, end_lonlat: Floats) -> Floats:
    """Return the WGS84 geodesic distance between the corresponding rows of two arrays."""
    return np.asarray(Geod(ellps="WGS84").inv(*start_lonlat.T, *end_lonlat.T)[2])


def to_unit_vectors(lonlat: Floats) -> Floats:
    """Return the point on the unit sphere for each row of `lonlat`."""
    lon, lat = np.radians(lonlat).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def compute_mean_positions(vector_sums: Floats) -> Floats:
    """Return the longitude and latitude of each of `vector_sums`, a sum of `to_unit_vectors`."""
    x, y, z = vector_sums.T
    return np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]))


class LocalProjection(NamedTuple):
    """A stereographic projection, in metres, centred on `lon` and `lat`.

    It is conformal and continuous at the poles and the antimeridian. Its scale error is under 0.1%
    within 400 km of the centre; `compute_metres_per_unit` gives the correction anywhere, to
    0.7%. The scale is infinite at the antipode. With arrays as `lon` and `lat`, each row that is
    converted has its own centre.
    """

    lon: float
    lat: float

    @classmethod
    def from_points(cls, lonlat: Floats) -> LocalProjection:
        """Return the projection that is centred on the spherical mean of `lonlat`."""
        vector_sum = np.array([[axis.sum() for axis in to_unit_vectors(lonlat).T]])
        return cls(*compute_mean_positions(vector_sum)[0].tolist())

    def to_xy(self, lonlat: Floats) -> Floats:
        return np.column_stack(project_to_plane(self.lon, self.lat, lonlat[:, 0], lonlat[:, 1])[:2])

    def to_lonlat(self, xy: Floats) -> Floats:
        return np.column_stack(
            unproject_from_plane(self.lon, self.lat, compute_local_frame(self.lat), *xy.T[:2])
        )

    def compute_metres_per_unit(self, xy: Floats) -> Floats:
        """Return the ground distance of one projected unit at each row of `xy`."""
        east_radius_m, north_radius_m = compute_local_frame(self.lat)[2:]
        return 1 / (1 + ((xy[:, 0] / east_radius_m) ** 2 + (xy[:, 1] / north_radius_m) ** 2) / 4)


def compute_local_frame(lat: float) -> tuple[float, float, float, float]:
    """Return the sine and cosine of `lat`, and the east and north radii of curvature in metres."""
    sine = np.sin(np.radians(lat))
    cosine = np.cos(np.radians(lat))
    curvature_term = 1 - _ECCENTRICITY_SQUARED * sine**2
    east_radius_m = _EQUATOR_RADIUS_M / np.sqrt(curvature_term)
    return sine, cosine, east_radius_m, east_radius_m * (1 - _ECCENTRICITY_SQUARED) / curvature_term


def project_to_plane(
    centre_lon: float, centre_lat: float, lon: Any, lat: Any
) -> tuple[Any, Any, Any]:
    """Return x, y and the metres per unit for scalars or arrays. Kernels can call this."""
    lon, lat = np.radians(lon - centre_lon), np.radians(lat)
    sin_centre, cos_centre, east_radius_m, north_radius_m = compute_local_frame(centre_lat)
    sin_lat = np.sin(lat)
    cos_lat = np.cos(lat)
    toward_centre = cos_lat * np.cos(lon)
    scale = 2 / np.maximum(1 + sin_centre * sin_lat + cos_centre * toward_centre, 1e-9)
    east = cos_lat * np.sin(lon)
    north = cos_centre * sin_lat - sin_centre * toward_centre
    return scale * east * east_radius_m, scale * north * north_radius_m, 1 / scale


def unproject_from_plane(
    centre_lon: float, centre_lat: float, frame: tuple[float, float, float, float], x: Any, y: Any
) -> tuple[Any, Any]:
    """Return longitude and latitude. `frame` is `compute_local_frame(centre_lat)`."""
    sin_centre, cos_centre, east_radius_m, north_radius_m = frame
    east = x * (1 / east_radius_m)
    north = y * (1 / north_radius_m)
    radial = 1 - (east * east + north * north) / 4
    toward_centre = cos_centre * radial - sin_centre * north
    polar = sin_centre * radial + cos_centre * north
    equatorial = np.sqrt(east * east + toward_centre * toward_centre)
    # Angles from the centre are small, and `arctan` is several times faster for small angles.
    delta_lon_rad = np.arctan(east / (toward_centre + 1e-300)) + np.pi * (toward_centre < 0)
    half_delta_lat_rad = np.arctan(
        (polar * cos_centre - equatorial * sin_centre)
        / (2 - radial + equatorial * cos_centre + polar * sin_centre)
    )
    lon = centre_lon + np.degrees(delta_lon_rad)
    return lon - 360 * np.rint(lon * (1 / 360)), centre_lat + np.degrees(2 * half_delta_lat_rad)
