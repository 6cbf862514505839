// Equirectangular geometry. A point is [lat, lon], and a shape is an array of points.
const METRES_PER_DEGREE = 111_195;
const TIE_TOLERANCE_DEG = 1e-5;

const computeLonScale = (lat) => Math.cos((lat * Math.PI) / 180);
const computeDistanceM = ([lat, lon], [otherLat, otherLon]) =>
  METRES_PER_DEGREE * Math.hypot(lat - otherLat, (lon - otherLon) * computeLonScale(lat));
const computeLengthM = (shape) =>
  sumBy([...shape.keys()].slice(1), (index) => computeDistanceM(shape[index - 1], shape[index]));
const getMiddleVertex = (shape) => shape[shape.length >> 1];

// Returns the distance from a Leaflet LatLng to `shape`, and the offset of the nearest point along
// it. Segments that end before `minOffsetM` are ignored, and a tie goes to the earlier segment.
function projectOntoShape(shape, { lat, lng }, minOffsetM = 0) {
  const lonScale = computeLonScale(lat);
  let distanceDeg = Infinity;
  let offsetM = minOffsetM;
  let segmentStartM = 0;
  for (let index = 0; index < shape.length; index++) {
    const start = shape[index];
    const end = shape[index + 1] ?? start;
    const x = (lng - start[1]) * lonScale;
    const y = lat - start[0];
    const dx = (end[1] - start[1]) * lonScale;
    const dy = end[0] - start[0];
    const fraction = clampNumber((x * dx + y * dy) / (dx * dx + dy * dy) || 0, 0, 1);
    const segmentDistanceDeg = Math.hypot(x - fraction * dx, y - fraction * dy);
    const segmentLengthM = Math.hypot(dx, dy) * METRES_PER_DEGREE;
    if (
      segmentStartM + segmentLengthM >= minOffsetM &&
      segmentDistanceDeg < distanceDeg - TIE_TOLERANCE_DEG
    ) {
      distanceDeg = segmentDistanceDeg;
      offsetM = segmentStartM + fraction * segmentLengthM;
    }
    segmentStartM += segmentLengthM;
  }
  return { distanceDeg, offsetM };
}

// Returns the substring of `shape` between the offsets `startM` and `endM`.
function sliceShape(shape, startM, endM) {
  const points = [];
  for (let index = 1, segmentStartM = 0; index < shape.length && segmentStartM < endM; index++) {
    const start = shape[index - 1];
    const end = shape[index];
    const segmentLengthM = computeDistanceM(start, end);
    const interpolatePoint = (offsetM) => {
      const fraction = clampNumber((offsetM - segmentStartM) / segmentLengthM || 0, 0, 1);
      return start.map((value, axis) => value + (end[axis] - value) * fraction);
    };
    if (segmentStartM + segmentLengthM > startM) {
      if (!points.length) points.push(interpolatePoint(startM));
      points.push(interpolatePoint(endM));
    }
    segmentStartM += segmentLengthM;
  }
  return points;
}
