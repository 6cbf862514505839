"""The record types and arrays that the feature extraction kernels read."""

from typing import NamedTuple, Protocol

from drivescape.core.arrays import Floats
from drivescape.core.records import Float32, Int32, Int64, RecordArray, make_dtype
from drivescape.zones.features.disc_grid import DiscGrid

NO_STREET = -1
NO_LINK = -1


class PoiRecord(Protocol):
    """The geometry of a POI and its connection to the road network."""

    x: float  # centre of a disc that contains the outline and the entrances
    y: float
    radius_m: float
    street_m: float  # distance to the nearest street; NaN until a kernel computes it
    main_road_m: float  # distance to the nearest main road; computed with `street_m`
    access_offset_m: float
    access_link: Int32
    entry_link: Int32
    street_id: Int32  # code of the street name in the address, or NO_STREET
    first_edge: Int32  # the POI's rows in `SpatialArrays.edges`: the outline comes first,
    first_entrance: Int32  # then the entrances, as edges of zero length
    end_edge: Int32


class LinkRecord(Protocol):
    """The attributes of a link from which window features are computed."""

    street_id: Int32  # code of the street name, or NO_STREET
    storefronts: Float32  # weighted count
    signals: Float32  # weighted count of traffic signals and crossings
    incompleteness: Float32  # of the map around the link: the feature `thinness`
    site_id: Int32  # equal for connected service roads; -1 for other roads
    is_motorway: bool
    is_tunnel: bool
    is_bridge: bool
    is_main_road: bool
    is_service_road: bool
    is_slow_street: bool
    is_major_road: bool
    is_parking_aisle: bool
    is_alley: bool
    is_ferry_or_train: bool


class SamplePoint(Protocol):
    """One of the evenly spaced points that represent a window of road."""

    x: float
    y: float
    link: Int64  # NO_LINK if the point is not on a road


POI_RECORD = make_dtype(PoiRecord, align=False)
LINK_RECORD = make_dtype(LinkRecord, align=False)
SAMPLE_POINT = make_dtype(SamplePoint, align=False)
type PoiRecordArray = RecordArray[PoiRecord]
type LinkRecordArray = RecordArray[LinkRecord]
type SamplePointArray = RecordArray[SamplePoint]


class SpatialArrays(NamedTuple):
    """A map's links, POIs and POI densities, in the map's projected coordinates."""

    links: LinkRecordArray
    pois: PoiRecordArray
    edges: Floats  # columns x0, y0, x1, y1
    poi_grid: DiscGrid
    density_xy: Floats  # the centroid of each non-empty density cell
    density_weights: Floats  # by cell, a column for each of DENSITY_GROUPS
    density_grid: DiscGrid
