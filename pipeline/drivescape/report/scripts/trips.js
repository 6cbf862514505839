// The page of `drivescape annotate`: a fleet's trips, with the fixes and timeline of a selection.
const { fixes, stops, visits } = tables;
const trips = [...tables.trips];
const MAX_DRAWN_FIXES = 30_000;
const MIN_CONFIDENCE = 0.5;
const MAX_TIMELINE_GAP_S = 600;
const MAX_HIGHLIGHTED_ERROR_M = 500;
// By the value of the column `doubt`.
const QUALITY_WARNINGS = {
  jumps: "The position jumps at impossible speeds. This trace may contain several vehicles.",
  offset:
    "The fixes fit the roads poorly. They may have an offset, or the map may lack these roads.",
  single_fix: "The trace has only one fix.",
};
const STATUS_TEXTS = {
  matched: "Matched",
  low_confidence: "Low-confidence",
  outlier: "Rejected",
  off_road: "Off-road",
  off_map: config.has_map ? "Off-map" : "Accepted",
  duplicate: "Duplicate",
  no_position: "Invalid",
  not_driving: "Non-driving",
};

// Assignment of rows to trips.

const timedTrips = trips
  .filter((trip) => trip.started_at != null)
  .sort((a, b) => a.started_at - b.started_at);
const tripsByVehicle = Map.groupBy(timedTrips, (trip) => trip.vehicle);
const tripsByTrace = Map.groupBy(trips, (trip) => trip.trace_id);
const vehiclesByTrace = new Map(fixes.map((fix) => [fix.trace_id, fix.vehicle]));

// Returns the vehicle's latest trip at `time`, so a stop belongs to the trip before it. Without
// times, returns the trace's first trip. A trace that has no trip gets a placeholder.
function resolveTrip(row, time) {
  const vehicle = row.vehicle ?? vehiclesByTrace.get(row.trace_id);
  const vehicleTrips = time != null && tripsByVehicle.get(vehicle);
  if (vehicleTrips)
    return vehicleTrips[findFloorIndex(vehicleTrips, time, (trip) => trip.started_at)];
  if (!tripsByTrace.has(row.trace_id)) {
    trips.push({
      index: trips.length,
      trace_id: row.trace_id,
      vehicle,
      started_at: time,
      shape: [],
      time_zone: config.default_time_zone,
      isPlaceholder: true,
    });
    tripsByTrace.set(row.trace_id, [trips.at(-1)]);
  }
  return tripsByTrace.get(row.trace_id)[0];
}

const TIME_COLUMNS = {
  fixes: "time",
  stops: "started_at",
  visits: "entered_at",
  inferred: "entered_at",
};
for (const [tableName, timeColumn] of Object.entries(TIME_COLUMNS)) {
  for (const row of tables[tableName]) {
    row.trip = resolveTrip(row, row[timeColumn]);
    (row.trip[tableName] ??= []).push(row);
  }
}
for (const trip of trips)
  trip.day =
    trip.started_at == null
      ? "No date"
      : formatDateTime(trip.started_at, trip.time_zone).slice(0, 10);
for (const stop of stops) stop.shape = [[stop.lat, stop.lon]];

// Sets the `shape` of each visit of `trip` to the substring of the route from its entry point.
function computeVisitShapes(trip) {
  const exitOffsetsM = new Map(); // of the previous visit, by zone
  for (const visit of trip.visits ?? []) {
    const { offsetM } = projectOntoShape(
      trip.shape,
      { lat: visit.entry_lat, lng: visit.entry_lon },
      exitOffsetsM.get(visit.zone),
    );
    visit.shape = sliceShape(trip.shape, offsetM, offsetM + visit.distance_m);
    exitOffsetsM.set(visit.zone, offsetM + visit.distance_m);
  }
}

// Formatting.

const zoneNames = [...new Set([...config.labels, ...visits.map((visit) => visit.zone)])];
const formatZone = (zone) => (config.labels.includes(zone) ? formatIdentifier(zone) : zone);
const getZoneColour = (zone) => getPaletteColour(zoneNames.indexOf(zone));
const formatLocalTime = (row, column) => formatDateTime(row[column], row.trip.time_zone);
const getRawShape = (fix) => (fix.status === "no_position" ? [] : [[fix.lat, fix.lon]]);
const getMatchedShape = (fix) =>
  fix.matched_lat == null ? [] : [[fix.matched_lat, fix.matched_lon]];
// Returns a key of STATUS_TEXTS.
const classifyFix = (fix) =>
  fix.status === "matched" && fix.confidence < MIN_CONFIDENCE ? "low_confidence" : fix.status;
const formatStatus = (fix) => STATUS_TEXTS[classifyFix(fix)];

function explainOutlier(fix) {
  if (fix.error_m == null) return "It is inconsistent with the neighbouring fixes.";
  if (fix.error_m > fix.reach_m) {
    return `It is ${formatDistance(fix.error_m)} from the position implied by the neighbouring fixes. The tolerance is ${formatDistance(fix.reach_m)}.`;
  }
  return "It repeats a stale position, or the vehicle could not have been there at that time.";
}

// Returns paragraphs that explain the status of `fix`.
function explainStatus(fix) {
  return {
    matched: [
      `It is ${formatDistance(fix.error_m)} from its matched position. The tolerance is ${formatDistance(fix.reach_m)}.`,
      `The probability that this is the correct road is ${formatPercent(fix.confidence)}.`,
    ],
    outlier: [explainOutlier(fix), "It is excluded from distances and speeds."],
    off_road: [
      "No reachable road is near it. The vehicle may be in a yard, or on a road that the map lacks.",
    ],
    off_map: [config.has_map && "It is outside the map."],
    duplicate: ["It duplicates another row."],
    not_driving: ["The device was away from the vehicle, as on a walk or a train."],
    no_position: ["The row has no position, or the receiver marked it as invalid."],
  }[fix.status];
}

function formatEndpoints(trip) {
  if (trip.isPlaceholder) return "No trip was found";
  return trip.from_place || trip.to_place
    ? `${trip.from_place ?? "…"} → ${trip.to_place ?? "…"}`
    : null;
}

// Selection of one row on the map, on the timeline and in the tables.

const mapView = new MapView(getElement("map-view"), tables.roads, { hasOsmData: config.has_map });
const timeline = new Timeline(getElement("timeline"), selectFix);
const selectIfMapped = (...columns) => (config.has_map ? columns : []);
const fixTable = new DataTable(getElement("fixes"), {
  columns: [
    [
      "Time",
      (fix) => (fix.time == null ? `Row ${fix.row + 1}` : formatLocalTime(fix, "time")),
      "text",
    ],
    ["Status", formatStatus, "text"],
    ...selectIfMapped(
      ["Distance to road", (fix) => formatDistance(fix.error_m)],
      ["Confidence", (fix) => formatPercent(fix.confidence)],
    ),
    ["km/h", (fix) => formatNumber(fix.speed_kmh)],
    ...selectIfMapped(
      ["Limit", (fix) => formatNumber(fix.speed_limit_kmh)],
      ["Street", (fix) => fix.street, "text"],
    ),
  ],
  onSelect: selectFix,
});
const stopTable = new DataTable(getElement("stops"), {
  columns: [
    ["Arrived", (stop) => formatLocalTime(stop, "started_at"), "text"],
    ["Vehicle", (stop) => stop.vehicle, "text"],
    ["Duration", (stop) => formatDuration(stop.duration_s)],
    ["Location", formatStopLocation, "wrapped"],
    ["Category", (stop) => formatIdentifier(stop.place_category), "text"],
  ],
  onSelect: selectStop,
  pageSize: 8,
});
const visitTable = new DataTable(getElement("visits"), {
  columns: [
    ["Entered", (visit) => formatLocalTime(visit, "entered_at"), "text"],
    ["Zone", (visit) => formatZone(visit.zone), "text"],
    ...selectIfMapped(["Street", (visit) => visit.street, "text"]),
    ["Distance", (visit) => formatDistance(visit.distance_m)],
    ["Parked", (visit) => formatDuration(visit.parked_s || null)],
    ["Top km/h", (visit) => formatNumber(visit.top_speed_kmh)],
    ...selectIfMapped(["POIs", (visit) => formatPoiList(visit.pois), "wrapped"]),
  ],
  onSelect: selectVisit,
  pageSize: 8,
});
const zoneTable = new DataTable(getElement("zones"), {
  columns: [
    ["Zone", (group) => formatZone(group.zone), "text"],
    ["Visits", (group) => formatNumber(group.visits.length)],
    ["Distance", (group) => formatDistance(sumBy(group.visits, (visit) => visit.distance_m))],
    ["Parked", (group) => formatDuration(sumBy(group.visits, (visit) => visit.parked_s) || null)],
  ],
});
let selection = null; // from buildSelection

// Highlights `row` in whichever table has it, and moves the timeline's cursor to `time`.
function highlightRow(row, time) {
  for (const table of [fixTable, stopTable, visitTable]) table.highlightRow(row);
  timeline.moveCursor(time, row);
}

function selectFix(fix) {
  const limitText = fix.speed_limit_kmh
    ? `, with a limit of ${formatNumber(fix.speed_limit_kmh)} (${formatLimitSource(fix.speed_limit_source)})`
    : "";
  const shape =
    fix.error_m > MAX_HIGHLIGHTED_ERROR_M || !getRawShape(fix).length
      ? getMatchedShape(fix)
      : getRawShape(fix);
  mapView.highlightShape(shape, `${formatStatus(fix)} fix`, [
    [fix.time != null && formatLocalTime(fix, "time"), fix.street].filter(Boolean).join(", "),
    ...explainStatus(fix),
    fix.speed_kmh != null && `${formatNumber(fix.speed_kmh)} km/h${limitText}`,
  ]);
  highlightRow(fix, selection.hasTimes ? fix.time : selection.fixes.indexOf(fix));
}

function selectStop(stop) {
  mapView.highlightShape(stop.shape, `Stop: ${formatStopLocation(stop)}`, [
    `${stop.vehicle} stopped for ${formatDuration(stop.duration_s)} from ${formatLocalTime(stop, "started_at")}.`,
    formatIdentifier(stop.place_category),
  ]);
  highlightRow(stop, stop.started_at);
}

function selectVisit(visit) {
  const shape = visit.shape?.length ? visit.shape : [[visit.entry_lat, visit.entry_lon]];
  mapView.highlightShape(shape, formatZone(visit.zone), [
    `${formatDistance(visit.distance_m)} from ${formatLocalTime(visit, "entered_at")}`,
    visit.street,
    formatPoiList(visit.pois),
  ]);
  highlightRow(visit, visit.entered_at);
}

function selectInferredTraversal(traversal) {
  mapView.highlightShape(traversal.shape, "Inferred", [
    `No fix covers this part of the route. It is the most probable path between two fixes, driven at about ${formatLocalTime(traversal, "entered_at")}.`,
  ]);
  highlightRow(null, traversal.entered_at);
}

// The searchable index of trips, days or vehicles. Selecting a row sets the URL state.

const groupTrips = (getKey) =>
  [...Map.groupBy(trips, getKey).values()].map((group) => ({
    vehicle: group[0].vehicle,
    day: group[0].day,
    trips: group,
  }));
const getTripState = (trip) => ({ vehicle: trip.vehicle, day: trip.day, trip: trip.index });
const VEHICLE_COLUMN = ["Vehicle", (row) => row.vehicle, "text"];
const TOTAL_COLUMNS = [
  ["Trips", (row) => formatNumber(row.trips.filter((trip) => !trip.isPlaceholder).length)],
  ["Distance", (row) => formatDistance(sumBy(row.trips, (trip) => trip.distance_m))],
  ["Driving", (row) => formatDuration(sumBy(row.trips, (trip) => trip.driving_s) || null)],
];
const groupings = {
  trips: {
    rows: trips,
    getState: getTripState,
    columns: [
      VEHICLE_COLUMN,
      ["Start", (trip) => formatDateTime(trip.started_at, trip.time_zone), "text"],
      ["Distance", (trip) => formatDistance(trip.distance_m)],
      ["Duration", (trip) => formatDuration(trip.ended_at && trip.ended_at - trip.started_at)],
      ["From and to", formatEndpoints, "wrapped"],
      ["Trace", (trip) => trip.trace_id + (trip.doubt ? " (unreliable)" : ""), "text"],
    ],
  },
  days: {
    rows: groupTrips((trip) => `${trip.day} ${trip.vehicle}`),
    getState: ({ vehicle, day }) => ({ vehicle, day }),
    columns: [VEHICLE_COLUMN, ["Day", (row) => row.day, "text"], ...TOTAL_COLUMNS],
  },
  vehicles: {
    rows: groupTrips((trip) => trip.vehicle),
    getState: ({ vehicle }) => ({ vehicle }),
    columns: [VEHICLE_COLUMN, ...TOTAL_COLUMNS],
  },
};
const getGrouping = () => groupings[getElement("grouping").value];
const indexTable = new DataTable(getElement("trip-index"), {
  onSelect: (row) => setUrlState(getGrouping().getState(row)),
  pageSize: 6,
  emptyText: "No matches.",
});

function searchIndex() {
  const { rows, columns, getState } = getGrouping();
  indexTable.searchRows(rows, getElement("search").value, columns);
  indexTable.highlightRow(
    indexTable.rows.find(
      (row) => new URLSearchParams(getState(row)).toString() === location.hash.slice(1),
    ),
  );
}

// Rendering of the trips that the URL state selects.

// Returns the selected trips and their rows. Fixes and zones are drawn only if `isDetailed`.
function buildSelection({ vehicle, day, trip: tripIndex }) {
  const selectedTrips = trips.filter(
    (trip) =>
      (vehicle ?? trip.vehicle) === trip.vehicle &&
      (day ?? trip.day) === trip.day &&
      +(tripIndex ?? trip.index) === trip.index,
  );
  const collectRows = (tableName) => selectedTrips.flatMap((trip) => trip[tableName] ?? []);
  const isOneVehicle =
    selectedTrips.length > 0 &&
    selectedTrips.every((trip) => trip.vehicle === selectedTrips[0].vehicle);
  const isDetailed =
    isOneVehicle &&
    (selectedTrips.length === 1 ||
      sumBy(selectedTrips, (trip) => trip.fixes?.length) <= MAX_DRAWN_FIXES);
  const selectedFixes = isDetailed ? collectRows("fixes") : [];
  const timedFixes = selectedFixes
    .filter((fix) => fix.time != null)
    .sort((a, b) => a.time - b.time);
  const selectedVisits = collectRows("visits");
  const zoneGroups = [...Map.groupBy(selectedVisits, (visit) => visit.zone)]
    .map(([zone, zoneVisits]) => ({ zone, visits: zoneVisits }))
    .sort((a, b) => zoneNames.indexOf(a.zone) - zoneNames.indexOf(b.zone));
  return {
    trips: selectedTrips,
    routedTrips: selectedTrips.filter((trip) => !trip.isPlaceholder),
    isOneVehicle,
    isDetailed,
    fixes: selectedFixes,
    timedFixes,
    hasTimes: timedFixes.length > selectedFixes.length / 2,
    stops: collectRows("stops"),
    visits: selectedVisits,
    inferredTraversals: collectRows("inferred"),
    zoneGroups,
    drawnZoneGroups: isDetailed ? zoneGroups.slice(0, PALETTE.length) : [],
  };
}

function renderBreadcrumbs(state) {
  const { vehicle, day } = state;
  const [firstTrip] = selection.trips;
  const breadcrumbs = [
    ["All vehicles", {}],
    vehicle != null && [vehicle, { vehicle }],
    day && [day, { vehicle, day }],
    state.trip &&
      firstTrip && [`Trip at ${formatTimeOfDay(firstTrip.started_at, firstTrip.time_zone)}`, state],
  ];
  getElement("breadcrumbs").replaceChildren(
    ...breadcrumbs
      .filter(Boolean)
      .map(([text, target]) => createLinkButton(text, () => setUrlState(target))),
  );
}

function renderSelectionTotals() {
  const sumColumn = (column) => sumBy(selection.trips, (trip) => trip[column]);
  const createCount = (count, noun) => [formatNumber(count), pluraliseNoun(count, noun)];
  const totals = [
    createCount(new Set(selection.trips.map((trip) => trip.vehicle)).size, "vehicle"),
    createCount(selection.routedTrips.length, "trip"),
    [formatDistance(sumColumn("distance_m")), "driven"],
    [formatDistance(sumColumn("inferred_m")), "of that inferred"],
  ];
  // A match result has neither zones nor driving times and stops.
  if (config.labels.length)
    totals.push(
      [formatDuration(sumColumn("driving_s") || null), "driving"],
      createCount(selection.stops.length, "stop"),
    );
  renderTotals(getElement("totals"), totals);
}

const listWarnings = (trip) =>
  [
    QUALITY_WARNINGS[trip.doubt],
    trip.inconsistency &&
      `This vehicle's results break the invariant "${trip.inconsistency}", so its totals may be wrong.`,
  ].filter(Boolean);

function renderMessages() {
  const warnings = selection.isOneVehicle
    ? [...new Set(selection.trips.flatMap(listWarnings))]
    : [];
  const hint = selection.isDetailed
    ? !selection.fixes.length && "This page does not include the fixes of this selection."
    : "Select a trip, a day or a vehicle to see its fixes and its timeline.";
  getElement("messages").replaceChildren(
    ...warnings.map((text) => createElement("p", { className: "warning" }, text)),
    hint ? createElement("p", { className: "muted" }, hint) : "",
  );
}

function renderMap() {
  const { routedTrips, inferredTraversals, isDetailed } = selection;
  if (isDetailed) selection.trips.forEach(computeVisitShapes);
  const drawnFixes = selection.fixes.filter(
    (fix) => fix.status !== "duplicate" && getRawShape(fix).length,
  );
  const createFixLayer = (statuses, style) => ({
    ...style,
    rows: drawnFixes.filter((fix) => statuses.includes(classifyFix(fix))),
    getShape: getRawShape,
    onSelect: selectFix,
  });
  const createEndpointLayer = (vertexIndex, style) =>
    selection.trips.length === 1 && {
      ...style,
      outlineColour: BLACK,
      radius: 7,
      rows: routedTrips,
      getShape: (trip) => [trip.shape.at(vertexIndex)],
    };
  const onSelectTrip = selection.trips.length > 1 && ((trip) => setUrlState(getTripState(trip)));
  const routeStyle = isDetailed
    ? { colour: BLACK, width: 3 }
    : { colour: BLUE, width: 1.5, opacity: 0.5 };
  mapView.drawLayers([
    ...selection.drawnZoneGroups.map((group, rank) => ({
      label: formatZone(group.zone),
      colour: getZoneColour(group.zone),
      width: Math.max(20 - 3 * rank, 8),
      opacity: 0.6,
      rows: group.visits,
      onSelect: selectVisit,
    })),
    {
      label: "Route",
      ...routeStyle,
      rows: routedTrips.filter((trip) => !trip.doubt),
      onSelect: onSelectTrip,
    },
    {
      label: "Unreliable route",
      colour: RED,
      width: 3,
      rows: routedTrips.filter((trip) => trip.doubt),
      onSelect: onSelectTrip,
    },
    isDetailed && { colour: WHITE, width: 3.5, rows: inferredTraversals },
    isDetailed && {
      label: "Inferred between fixes",
      colour: VIOLET,
      width: 3,
      dashArray: "6 4",
      rows: inferredTraversals,
      onSelect: selectInferredTraversal,
    },
    {
      colour: GREY,
      width: 1,
      rows: drawnFixes.filter((fix) => getMatchedShape(fix).length),
      getShape: (fix) => [...getRawShape(fix), ...getMatchedShape(fix)],
    },
    createFixLayer(["matched"], { label: "Fix, matched", colour: BLUE, radius: 3.5 }),
    createFixLayer(["low_confidence"], {
      label: "Fix, low confidence",
      colour: AMBER,
      radius: 4.5,
    }),
    createFixLayer(
      ["off_road", "off_map"],
      config.has_map
        ? { label: "Fix, off-road", colour: GREY, radius: 4.5 }
        : { label: "Fix, accepted", colour: BLUE, radius: 3.5 },
    ),
    createFixLayer(["not_driving"], { label: "Fix, not driving", colour: VIOLET, radius: 3.5 }),
    createFixLayer(["outlier"], { label: "Fix, rejected", colour: RED, radius: 4.5 }),
    createEndpointLayer(0, { label: "Start", colour: WHITE }),
    createEndpointLayer(-1, { label: "End", colour: BLACK }),
    {
      label: "Stop",
      colour: WHITE,
      outlineColour: ORANGE,
      radius: selection.isOneVehicle ? 8 : 3.5,
      rows: selection.stops,
      onSelect: selectStop,
    },
  ]);
  // An outlier may be anywhere on Earth, so fixes set the view only if there is no route.
  mapView.fitShapes(
    routedTrips.length ? routedTrips.map((trip) => trip.shape) : drawnFixes.map(getRawShape),
  );
}

function renderTimeline() {
  const { hasTimes } = selection;
  const toIntervals = (rows, startColumn, endColumn) =>
    rows.filter((row) => row[startColumn] != null).map((row) => [row[startColumn], row[endColumn]]);
  const points = (hasTimes ? selection.timedFixes : selection.fixes).map((fix, index) => ({
    time: hasTimes ? fix.time : index,
    value: fix.speed_kmh,
    limit: fix.speed_limit_kmh,
    row: fix,
  }));
  const data = {
    points,
    maxGapS: MAX_TIMELINE_GAP_S,
    markers: points
      .filter(({ row }) => row.status === "outlier")
      .map(({ time }) => ({ time, colour: RED })),
  };
  if (hasTimes) {
    data.timeZone = selection.trips[0].time_zone;
    data.lanes = [
      {
        label: "Stop",
        colour: ORANGE,
        intervals: toIntervals(selection.stops, "started_at", "ended_at"),
      },
      {
        label: "Inferred",
        colour: VIOLET,
        intervals: toIntervals(selection.inferredTraversals, "entered_at", "left_at"),
      },
      ...selection.drawnZoneGroups.map((group) => ({
        label: formatZone(group.zone),
        colour: getZoneColour(group.zone),
        intervals: toIntervals(group.visits, "entered_at", "left_at"),
      })),
    ].filter((lane) => lane.intervals.length);
    const tripTimes = toIntervals(selection.routedTrips, "started_at", "ended_at").flat();
    if (tripTimes.length) {
      data.startTime = Math.min(...tripTimes);
      data.endTime = Math.max(...tripTimes);
    }
  }
  timeline.setData(data);
}

function renderFixTable() {
  const hidesMatched = getElement("hide-matched").checked;
  fixTable.setRows(
    selection.fixes.filter((fix) => !hidesMatched || classifyFix(fix) !== "matched"),
  );
}

function renderPage(state) {
  selection = buildSelection(state);
  renderBreadcrumbs(state);
  renderSelectionTotals();
  renderMessages();
  renderMap();
  renderTimeline();
  getElement("fix-details").hidden = !selection.fixes.length;
  getElement("time-zone").textContent = [
    ...new Set(selection.trips.map((trip) => trip.time_zone)),
  ].join(", ");
  renderFixTable();
  stopTable.setRows(selection.stops);
  visitTable.setRows(selection.visits);
  zoneTable.setRows(selection.zoneGroups);
  searchIndex();
}

getElement("search").oninput = searchIndex;
getElement("grouping").onchange = searchIndex;
getElement("hide-matched").onchange = renderFixTable;
watchUrlState(renderPage);
