"""Writing geofence files, and listing the visits to them."""

import geopandas
import shapely

from drivescape import Tracker


def write_shapes(map_builder, path, shapes, crs=4326, **columns):
    """Write `shapes`, which are in the metres of `map_builder`, to `path` and return it."""
    geometry = shapely.transform(
        shapes, lambda x, y: map_builder.projection(x, y, inverse=True), interleaved=False
    )
    frame = geopandas.GeoDataFrame(columns, geometry=geometry, crs=4326).to_crs(crs)
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_file(path)
    return path


def list_geofence_visits(result, map_builder):
    """Return the name, the entry's x coordinate and the distance of each visit to a geofence."""
    visits = result.visits.to_pandas()
    visits = visits[~visits.zone.isin(result.labels)]
    entry_x = shapely.get_x(map_builder.project_to_metres(visits.geometry)).round().tolist()
    return list(zip(visits.zone, entry_x, visits.distance_m.round(), strict=True))


def track_with_geofences(roads, trace, path):
    tracker = Tracker(roads, geofences=path)
    return [tracker.update(time=fix.time, lat=fix.lat, lon=fix.lon) for fix in trace.itertuples()]
