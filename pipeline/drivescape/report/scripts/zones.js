// The page of `drivescape zones`: link segments coloured by zone, and a table of streets.
const { segments } = tables;
const zones = config.labels.map((label, index) => ({
  name: formatIdentifier(label),
  index,
  isPositive: (segment) => segment[`is_positive${index}`],
  getProbability: (segment) => segment[`probability${index}`],
  getPois: (segment) => segment[`pois${index}`],
}));
const mapView = new MapView(getElement("map-view"), tables.roads);
const hasDisplayedProbability = (zone, segment) =>
  zone.getProbability(segment) >= config.min_displayed_probability;
const getVisibleZones = () =>
  zones.filter((zone) => +(getUrlState().zone ?? zone.index) === zone.index);

// Returns one row per street in `zone`. Unnamed segments are grouped by their POIs.
function groupByStreet(zone) {
  const groups = Map.groupBy(
    segments.filter(zone.isPositive),
    (segment) => segment.street ?? zone.getPois(segment),
  );
  return [...groups.values()].map((streetSegments) => ({
    zone,
    segments: streetSegments,
    lengthM: sumBy(streetSegments, (segment) => segment.length_m),
    topSegment: streetSegments.reduce((a, b) =>
      zone.getProbability(a) >= zone.getProbability(b) ? a : b,
    ),
  }));
}
const streets = zones.flatMap(groupByStreet).sort((a, b) => b.lengthM - a.lengthM);

const streetTable = new DataTable(getElement("streets"), {
  columns: [
    ["Street", (street) => formatStreet(street.topSegment), "wrapped"],
    ["Zone", (street) => street.zone.name, "text"],
    ["Length", (street) => formatDistance(street.lengthM || null)],
    [
      "Highest probability",
      (street) => formatPercent(street.zone.getProbability(street.topSegment)),
    ],
    [
      "Supporting POIs",
      (street) => formatPoiList(street.zone.getPois(street.topSegment)),
      "wrapped",
    ],
  ],
  onSelect: (street) => {
    mapView.fitShapes([street.topSegment.shape]);
    selectSegment(street.topSegment);
    streetTable.highlightRow(street);
  },
  emptyText: "No matches.",
});

function describePrediction(zone, segment) {
  const isPositive = zone.isPositive(segment);
  const pois = zone.getPois(segment);
  return createElement(
    "p",
    {},
    createElement("b", {}, `${zone.name}: ${isPositive ? "yes" : "no"}`),
    `, with a probability of ${formatPercent(zone.getProbability(segment))}.`,
    !!isPositive &&
      (pois ? ` Main evidence: ${formatPoiList(pois)}.` : " The evidence is the surrounding area."),
  );
}

function selectSegment(segment) {
  const predictions = zones
    .filter((zone) => zone.isPositive(segment) || hasDisplayedProbability(zone, segment))
    .sort((a, b) => b.getProbability(segment) - a.getProbability(segment))
    .map((zone) => describePrediction(zone, segment));
  mapView.highlightShape(segment.shape, formatStreet(segment), [
    ...(predictions.length ? predictions : ["No zone is likely."]),
    !!segment.near_edge && "The extract is cut off nearby, so POIs may be missing.",
  ]);
  streetTable.highlightRow(streetTable.rows.find((street) => street.segments.includes(segment)));
}

function searchStreets() {
  const visibleZones = getVisibleZones();
  streetTable.searchRows(
    streets.filter((street) => visibleZones.includes(street.zone)),
    getElement("search").value,
  );
}

function renderPage({ zone: zoneIndex }) {
  renderOptions(
    getElement("zone"),
    [["", "All zones"], ...zones.map((zone) => [zone.index, zone.name])],
    zoneIndex,
  );
  const visibleZones = getVisibleZones();
  // A user's road sections have no `length_m`, and are always drawn.
  const isBelowThreshold = (segment) =>
    !visibleZones.some((zone) => zone.isPositive(segment)) &&
    (segment.length_m == null ||
      visibleZones.some((zone) => hasDisplayedProbability(zone, segment)));
  mapView.drawLayers([
    {
      label: "Below the threshold",
      colour: "#b4bcc6",
      width: 2,
      rows: segments.filter(isBelowThreshold),
      onSelect: selectSegment,
    },
    ...visibleZones.map((zone, rank) => ({
      label: zone.name,
      colour: getPaletteColour(zone.index),
      width: Math.max(2 + 1.5 * (visibleZones.length - rank), 4),
      rows: segments.filter(zone.isPositive),
      onSelect: selectSegment,
    })),
    {
      label: "Near the extract's edge",
      colour: "#1b1f24",
      width: 1.5,
      dashArray: "3 4",
      rows: segments.filter(
        (segment) =>
          segment.near_edge &&
          (isBelowThreshold(segment) || visibleZones.some((zone) => zone.isPositive(segment))),
      ),
    },
  ]);
  searchStreets();
}

getElement("search").oninput = searchStreets;
bindSelectToUrl("zone");
watchUrlState(renderPage);
mapView.fitShapes((segments.length ? segments : tables.roads).map((row) => row.shape));
