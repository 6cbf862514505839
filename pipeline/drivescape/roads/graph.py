"""The search graph: directed arcs, the turns between them and a spatial hash grid.

Arc `2 * link` runs in the link's direction and arc `2 * link + 1` against it. Both always exist.
Traffic rules are flags, so that the matcher can treat them as costs and the horizon as constraints.
Only the functions here depend on this numbering. They accept scalars or arrays, also in kernels.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drivescape.core.arrays import Numbers
from drivescape.core.records import Float32, Int32, Int64, RecordArray, UInt8, make_dtype
from drivescape.roads.tag_rules import HIGHWAY_CLASSES


class Arc(Protocol):
    """One direction of a link."""

    end_x: float  # projected coordinates of the head node
    end_y: float
    length_m: Float32
    duration_s: Float32  # travel time at the road's typical speed
    first_turn: Int32  # index of its first outgoing turn in `Graph.turns`
    turn_count: UInt8
    road_class: UInt8  # index into ROAD_CLASSES
    access: UInt8  # index into ACCESS_LEVELS
    wrong_way: bool  # whether a one-way rule forbids this direction


class ArcTurn(Protocol):
    """A transition from one arc to an arc that leaves its head node."""

    to_arc: Int32
    cosine: Float32  # of the turn angle; 1 is straight ahead
    banned: bool  # whether a via-node restriction forbids the turn
    barrier: UInt8  # index into BARRIERS, for the junction or the interior of the next link
    starts_via: bool  # whether this is the first turn of a via-way restriction


class ViaTransition(Protocol):
    """A transition of the automaton that enforces via-way restrictions."""

    key: Int64  # see `make_via_key`
    state: Int32  # the next state
    banned: bool


class Vertex(Protocol):
    """A point of a link's polyline, in projected coordinates."""

    x: float
    y: float
    offset_m: float  # distance along the link


class LinkBox(Protocol):
    """A link's bounding box in projected coordinates, rounded outwards."""

    west: Float32
    south: Float32
    east: Float32
    north: Float32


def _make_padded_dtype(record_type: type, itemsize: int) -> np.dtype[Any]:
    """Return the packed dtype of `record_type`, padded to `itemsize` bytes."""
    packed = make_dtype(record_type, align=False)
    names = list(packed.names or ())
    formats = [packed[name] for name in names]
    return np.dtype({"names": names, "formats": formats, "itemsize": itemsize})


# An .npy file does not store the alignment flag. With `align=True`, a loaded map and a newly built
# map would have different dtypes, and every kernel would be compiled twice.
ARC = make_dtype(Arc, align=False)
TURN = _make_padded_dtype(ArcTurn, itemsize=12)
VIA_TRANSITION = make_dtype(ViaTransition, align=False)
VERTEX = make_dtype(Vertex, align=False)
LINK_BOX = make_dtype(LinkBox, align=False)

type ArcArray = RecordArray[Arc]
type TurnArray = RecordArray[ArcTurn]
type ViaTransitionArray = RecordArray[ViaTransition]
type VertexArray = RecordArray[Vertex]
type LinkBoxArray = RecordArray[LinkBox]

# Indices into ACCESS_LEVELS and BARRIERS.
PUBLIC, DESTINATION, PRIVATE, CLOSED = range(4)
NO_BARRIER, GATE, BLOCK = range(3)
# Road classes from this index upwards are ferries and car trains.
FIRST_FERRY_OR_TRAIN_CLASS = len(HIGHWAY_CLASSES)

# Grid cells are hashed into a table that scales with the link count, so empty cells use no memory.
CELL_SIZE = 96.0
CELL_ROW_STRIDE = 40_503


class Graph(NamedTuple):
    """The arrays that kernels search. Coordinates are in `LocalProjection(*centre)`."""

    centre: NDArray[np.float64]  # lon, lat
    bounds: NDArray[np.float64]  # min x, min y, max x, max y
    arcs: ArcArray
    turns: TurnArray  # grouped by incoming arc
    way_ids: NDArray[np.int64]  # by link
    vertex_starts: NDArray[np.int32]  # by link: offsets into `vertices`
    vertices: VertexArray
    boxes: LinkBoxArray  # by link
    bucket_starts: NDArray[np.int32]  # by hash bucket: offsets into `bucket_links`
    bucket_links: NDArray[np.int32]
    via_moves: ViaTransitionArray  # sorted by key


def link_to_arc(link: Any, backward: Any = False) -> Any:
    """Return the arc in the direction of `link`, or against it if `backward` is true."""
    return 2 * link + backward


def arc_to_link(arc: Any) -> Any:
    """Return the link of which `arc` is one direction."""
    return arc >> 1


def is_backward(arc: Any) -> Any:
    """Return whether `arc` runs against its link's direction."""
    return arc & 1 == 1


def is_forward(arc: Any) -> Any:
    """Return whether `arc` runs in its link's direction."""
    return arc & 1 == 0


def reverse_arc(arc: Any) -> Any:
    """Return the arc in the opposite direction on the same link."""
    return arc ^ 1


def make_via_key(source_state: Any, to_arc: Any) -> Any:
    """Return the key of the transition from `source_state` on `to_arc`.

    Outside any restriction, `source_state` is `~arc` of the current arc.
    """
    return source_state * 2**32 + to_arc


def get_link_length_m(graph: Graph, link: Any) -> Any:
    """Return the float64 length of `link`. `Arc.length_m` is rounded to float32."""
    return graph.vertices[graph.vertex_starts[link + 1] - 1]["offset_m"]


def interleave_by_arc(forward: ArrayLike, backward: ArrayLike) -> Numbers:
    """Merge the per-link arrays `forward` and `backward` into one array indexed by arc."""
    return np.column_stack([np.asarray(forward), np.asarray(backward)]).ravel()


def get_forward_arcs(graph: Graph) -> ArcArray:
    """Return a view of the forward arcs, indexed by link."""
    return graph.arcs[::2]
