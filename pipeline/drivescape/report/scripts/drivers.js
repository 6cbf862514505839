// The page of `drivescape drivers`: the ranking, high-risk areas and each driver's record.
const { drivers, events, episodes, speeds, areas, scores } = tables;
const timeZone = config.time_zone;
const MAX_INTERVAL_GAP_S = 600;
const MAX_INTERVAL_DURATION_S = 1800;
const MAX_BACKGROUND_TRACKS = 40_000;
const TIMELINE_HIT_RADIUS_PX = 5;
const EVENT_STYLES = {
  harsh_braking: { label: "Harsh braking", colour: RED },
  harsh_acceleration: { label: "Harsh acceleration", colour: GREEN },
  harsh_cornering: { label: "Harsh cornering", colour: BLUE },
};
const RISK_COMPONENTS = ["braking", "acceleration", "cornering", "speeding"];
for (const row of [...episodes, ...speeds]) row.time = row.started_at;

// Driving intervals. The speed chart shows one at a time.

// Splits each trace's `speeds` at long gaps, and into intervals of limited duration.
function splitIntoIntervals() {
  const result = [];
  for (const traceSpeeds of Map.groupBy(speeds, (speed) =>
    JSON.stringify([speed.driver_id, speed.trace_id]),
  ).values()) {
    traceSpeeds.forEach((speed, index) => {
      const isFirst =
        !index ||
        speed.time - traceSpeeds[index - 1].time > MAX_INTERVAL_GAP_S ||
        speed.time - result.at(-1).time > MAX_INTERVAL_DURATION_S;
      if (isFirst)
        result.push({
          driver_id: speed.driver_id,
          trace_id: speed.trace_id,
          time: speed.time,
          speeds: [],
          shape: [],
        });
      result.at(-1).speeds.push(speed);
      result.at(-1).shape.push(speed.shape[0]);
    });
  }
  return result;
}
const intervals = splitIntoIntervals();
const intervalsByDriver = Map.groupBy(intervals, (interval) => interval.driver_id);
const getDriverIntervals = (driverId) => intervalsByDriver.get(driverId) ?? [];
for (const row of [...events, ...episodes]) {
  const traceIntervals = getDriverIntervals(row.driver_id).filter(
    (interval) => interval.trace_id === row.trace_id,
  );
  row.interval =
    traceIntervals[findFloorIndex(traceIntervals, row.time, (interval) => interval.time)];
}
// Drawn in place of roads if there is no map.
const backgroundTracks = intervals
  .slice(0, MAX_BACKGROUND_TRACKS)
  .filter((interval) => interval.shape.length > 1);

// Formatting.

const toSlotIndex = (time) => Math.floor(time / config.slot_s);
const formatScore = (score) =>
  formatNumber(score, config.score_range[1] - config.score_range[0] > 5 ? 1 : 3);
const formatLocation = (row) =>
  row.street ?? row.shape[0].map((degrees) => degrees.toFixed(5)).join(", ");
const formatLimit = (episode) =>
  `${episode.speed_limit_kmh === episode.speed_limit_ceiling_kmh ? "" : "at most "}${formatNumber(episode.speed_limit_ceiling_kmh)}`;
const formatRange = (low, high, decimals) =>
  low == null ? "" : ` (${formatNumber(low, decimals)} to ${formatNumber(high, decimals)})`;
const formatEventRateRange = (driver) =>
  formatRange(driver.harsh_events_per_100_km_low, driver.harsh_events_per_100_km_high, 0);
const formatScoreFactors = (driver) =>
  (driver.lowered_by ?? [])
    .map((factor, index) => `${factor} (${formatScore(driver.lowered_by_points[index])})`)
    .join(", ");
const formatInterval = (interval) =>
  `${formatDateTime(interval.time, timeZone).slice(0, 16)} to ${formatTimeOfDay(interval.speeds.at(-1).time, timeZone).slice(0, 5)}`;
const formatSlot = (index) =>
  `${formatDateTime(index * config.slot_s, timeZone).slice(0, 16)} to ${formatDateTime((index + 1) * config.slot_s, timeZone).slice(5, 16)}`;

function explainRiskIndex(driver) {
  if (driver.risk_index == null) return "The sampling rate is too low for a risk index.";
  const components = RISK_COMPONENTS.map(
    (name) => `${name} ${formatNumber(driver[`risk_${name}`], 1)}`,
  ).join(", ");
  return (
    "risk index. 1 is typical of these roads, and 2 is twice as much harsh or fast driving. " +
    `The 90% interval is ${formatNumber(driver.risk_index_low, 1)} to ${formatNumber(driver.risk_index_high, 1)}. ` +
    `Components: ${components}.`
  );
}

// Returns the [value, caption] pairs at the top of a driver's record.
function describeMetrics(driver) {
  const metrics = [
    [
      `${formatNumber(driver.distance_km, 1)} km`,
      `measured, in ${formatDuration(driver.driving_h * 3600)} of driving.`,
    ],
    [formatNumber(driver.risk_index, 2), explainRiskIndex(driver)],
    [
      formatNumber(driver.harsh_events_per_100_km, 1),
      driver.resolved_km
        ? `harsh events per 100 km${formatEventRateRange(driver)}, over the ${formatNumber(driver.resolved_km, 1)} km on which events are detectable.`
        : "Harsh events cannot be detected at this sampling rate.",
    ],
    [
      formatPercent(driver.speeding_share),
      driver.speeding_share == null
        ? "Speeding is unknown, since the map has no posted limit for these roads."
        : `of the ${formatNumber(driver.limit_km, 1)} km with a posted limit was speeding. Posted limits are known for ${formatPercent(driver.limit_coverage)} of the distance.`,
    ],
  ];
  if (driver.default_speeding_share != null) {
    metrics.push([
      formatPercent(driver.default_speeding_share),
      `of the ${formatNumber(driver.default_limit_km, 1)} km with a national default limit was above that limit. An unmapped sign may allow more, so the risk index excludes this.`,
    ]);
  }
  if (driver.score != null) {
    const factors = driver.lowered_by?.length ? ` Lowered by: ${formatScoreFactors(driver)}.` : "";
    metrics.push([formatScore(driver.score), `predicted score; higher is better.${factors}`]);
  }
  return metrics;
}

// Views.

const mapView = new MapView(getElement("map-view"), tables.roads ?? [], {
  hasOsmData: !!tables.roads,
});
const speedChart = new Timeline(getElement("timeline"), selectSpeedSample);
const scoreChart = new Timeline(getElement("score-chart"));
const DRIVER_COLUMN = ["Driver", (row) => row.driver_id, "text"];
const TIME_COLUMN = ["Time", (row) => formatDateTime(row.time, timeZone), "text"];
const LOCATION_COLUMN = ["Location", formatLocation, "wrapped"];
const SCORE_COLUMNS = [
  ["Score", (driver) => formatScore(driver.score)],
  ["Target", (driver) => formatScore(driver.given_score)],
];
const EVENT_COLUMNS = [
  ["Type", (event) => EVENT_STYLES[event.kind].label, "text"],
  ["m/s²", (event) => formatNumber(event.acceleration_m_s2, 1)],
  ["Lower bound", (event) => formatNumber(event.acceleration_low_m_s2, 1)],
  ["km/h", (event) => formatNumber(event.speed_kmh)],
  LOCATION_COLUMN,
];
const EPISODE_COLUMNS = [
  ["Duration", (episode) => formatDuration(episode.ended_at - episode.started_at)],
  ["Distance", (episode) => formatDistance(episode.distance_m)],
  ["Top km/h", (episode) => formatNumber(episode.top_speed_kmh)],
  ["Limit", formatLimit],
  ["Limit source", (episode) => formatLimitSource(episode.speed_limit_source), "text"],
  LOCATION_COLUMN,
];
const driverTable = new DataTable(getElement("drivers"), {
  columns: [
    DRIVER_COLUMN,
    ...(config.has_scores ? SCORE_COLUMNS : []),
    [
      "Risk index",
      (driver) =>
        formatNumber(driver.risk_index, 2) +
        formatRange(driver.risk_index_low, driver.risk_index_high, 1),
    ],
    ["km", (driver) => formatNumber(driver.distance_km)],
    [
      "Harsh per 100 km",
      (driver) => formatNumber(driver.harsh_events_per_100_km, 1) + formatEventRateRange(driver),
    ],
    [
      "Speeding",
      (driver) =>
        driver.speeding_share == null
          ? null
          : `${formatPercent(driver.speeding_share)} of ${formatNumber(driver.limit_km)} km`,
    ],
    ...(config.has_scores ? [["Score lowered by", formatScoreFactors, "wrapped"]] : []),
  ],
  onSelect: (driver) => setUrlState({ ...getUrlState(), driver: driver.driver_id }),
  pageSize: 10,
  emptyText: "No matches.",
});
const eventTable = new DataTable(getElement("events"), { onSelect: selectEvent, pageSize: 10 });
const episodeTable = new DataTable(getElement("episodes"), {
  onSelect: selectEpisode,
  pageSize: 10,
});
const areaTable = new DataTable(getElement("areas"), {
  columns: [
    LOCATION_COLUMN,
    ["Passes", (area) => formatNumber(area.passes)],
    ["Harsh", (area) => formatNumber(area.harsh_passes)],
    ["Expected", (area) => formatNumber(area.expected, 1)],
    ["Risk", (area) => formatNumber(area.risk, 1)],
    ["Drivers", (area) => formatNumber(area.drivers)],
    ["Significant", (area) => (area.significant ? "yes" : "no")],
  ],
  onSelect: selectArea,
  pageSize: 10,
  emptyText: "No area has at least two harsh passes and more than expected.",
});
let selection = null; // from buildSelection
let chartedInterval = null;

// Returns the Timeline data of `interval`, with the selected events and episodes as markers.
function buildChartData(interval) {
  const isInInterval = (row) => row.interval === interval;
  return {
    timeZone,
    maxGapS: 2.5 * Math.max(...interval.speeds.map((speed) => speed.driving_s)),
    points: interval.speeds.map((speed) => ({
      time: speed.time + speed.driving_s / 2,
      value: speed.mean_speed_kmh,
      limit: speed.speed_limit_kmh,
      row: speed,
    })),
    markers: [
      ...selection.episodes
        .filter(isInInterval)
        .map((episode) => ({ time: episode.time, endTime: episode.ended_at, colour: VIOLET })),
      ...selection.events
        .filter(isInInterval)
        .map((event) => ({ time: event.time, colour: EVENT_STYLES[event.kind].colour })),
    ],
  };
}

// Without an `interval`, hides the chart.
function renderSpeedChart(interval) {
  chartedInterval = interval;
  getElement("speed-chart").hidden = !interval;
  const driverIntervals = getDriverIntervals(interval?.driver_id);
  const options = driverIntervals.flatMap((other, index) =>
    other === interval || selection.overlapsSlot(other)
      ? [[index, `${other.driver_id}: ${formatInterval(other)}`]]
      : [],
  );
  renderOptions(getElement("interval"), options, driverIntervals.indexOf(interval));
  speedChart.setData(interval && buildChartData(interval));
}

// Selection of one row on the map, on the speed chart and in the tables.

function highlightRow(row, title, paragraphs) {
  for (const table of [eventTable, episodeTable, areaTable]) table.highlightRow(row);
  mapView.highlightShape(row.shape, title, paragraphs);
}

// As highlightRow, for an event or an episode, whose interval is charted too.
function highlightIncident(row, title, description) {
  if (row.interval !== chartedInterval) renderSpeedChart(row.interval);
  speedChart.moveCursor(row.time);
  highlightRow(row, title, [
    `${row.driver_id}, ${formatDateTime(row.time, timeZone)}`,
    formatLocation(row),
    description,
  ]);
}

function selectEvent(event) {
  highlightIncident(
    event,
    EVENT_STYLES[event.kind].label,
    `${formatNumber(event.acceleration_m_s2, 1)} m/s², with a lower bound of ${formatNumber(event.acceleration_low_m_s2, 1)}, at ${formatNumber(event.speed_kmh)} km/h.`,
  );
}

function selectEpisode(episode) {
  highlightIncident(
    episode,
    "Speeding",
    `Up to ${formatNumber(episode.top_speed_kmh)} km/h for ${formatDistance(episode.distance_m)}. The limit is ${formatLimit(episode)} (${formatLimitSource(episode.speed_limit_source)}).`,
  );
}

function selectArea(area) {
  highlightRow(area, formatLocation(area), [
    `${area.harsh_passes} of ${formatNumber(area.passes)} passes were harsh. For these drivers on similar roads, ${formatNumber(area.expected, 1)} are expected.`,
    area.significant
      ? "The excess is statistically significant."
      : "The excess is not statistically significant.",
  ]);
}

// Selects the event or episode at `pointerTime` on the speed chart, or else the row `speed`.
function selectSpeedSample(speed, pointerTime) {
  const { toX } = speedChart.scale;
  const isUnderPointer = (row) =>
    row.interval === chartedInterval &&
    toX(pointerTime) > toX(row.time) - TIMELINE_HIT_RADIUS_PX &&
    toX(pointerTime) < toX(row.ended_at ?? row.time) + TIMELINE_HIT_RADIUS_PX;
  const event = selection.events.find(isUnderPointer);
  if (event) return selectEvent(event);
  const episode = selection.episodes.find(isUnderPointer);
  if (episode) return selectEpisode(episode);
  highlightRow(speed, `${formatNumber(speed.mean_speed_kmh)} km/h`, [
    formatDateTime(speed.time, timeZone),
    speed.speed_limit_kmh && `The limit is ${formatNumber(speed.speed_limit_kmh)}.`,
  ]);
  speedChart.moveCursor(speed.time + speed.driving_s / 2, speed);
}

function selectRoute({ interval }, latlng) {
  renderSpeedChart(interval);
  selectSpeedSample(
    interval.speeds.reduce((a, b) =>
      latlng.distanceTo(a.shape[0]) <= latlng.distanceTo(b.shape[0]) ? a : b,
    ),
  );
}

// Rendering of the driver, time slot and event type that the URL state selects.

function buildSelection({ driver: driverId, slot, kind: eventType }) {
  const driver = drivers.find((row) => row.driver_id === driverId);
  const matchesDriver = (row) => !driver || row.driver_id === driverId;
  const matchesSlot = (row) => !slot || toSlotIndex(row.time) === +slot;
  const matchesFilters = (row, type) =>
    matchesDriver(row) && matchesSlot(row) && (eventType ?? type) === type;
  const overlapsSlot = (interval) => interval.speeds.some(matchesSlot);
  const hasAreas = !driver && !eventType;
  return {
    driver,
    slot,
    eventType,
    matchesDriver,
    matchesSlot,
    overlapsSlot,
    hasAreas,
    events: events.filter((event) => matchesFilters(event, event.kind)),
    episodes: episodes.filter((episode) => matchesFilters(episode, "speeding")),
    areas: hasAreas
      ? areas.filter((area) =>
          slot ? area.starts_at === slot * config.slot_s : area.starts_at == null,
        )
      : [],
    intervals: driver ? getDriverIntervals(driverId).filter(overlapsSlot) : [],
  };
}

function renderFilters() {
  const { driver, slot, eventType } = selection;
  const slotIndices = new Set(
    [...speeds, ...events].filter(selection.matchesDriver).map((row) => toSlotIndex(row.time)),
  );
  if (slot) slotIndices.add(+slot);
  const slotOptions = [...slotIndices]
    .sort((a, b) => a - b)
    .map((index) => [index, formatSlot(index)]);
  const typeOptions = Object.entries(EVENT_STYLES).map(([type, { label }]) => [type, label]);
  renderOptions(
    getElement("driver"),
    [["", "All drivers"], ...drivers.map((row) => [row.driver_id, row.driver_id])],
    driver?.driver_id,
  );
  renderOptions(getElement("slot"), [["", "All time"], ...slotOptions], slot);
  renderOptions(
    getElement("event-type"),
    [["", "Everything"], ...typeOptions, ["speeding", "Speeding"]],
    eventType,
  );
  getElement("filter-note").hidden = !slot && !eventType;
}

function renderDriverRecord() {
  const { driver } = selection;
  const lacksDetails = !!driver && !driver.has_details;
  document.body.classList.toggle("one-driver", !!driver);
  getElement("record-title").textContent = driver ? `Driving record: ${driver.driver_id}` : "";
  getElement("event-section").hidden = lacksDetails;
  getElement("episode-section").hidden = lacksDetails || !tables.roads;
  getElement("details-omitted").hidden = !lacksDetails;
  renderTotals(getElement("metrics"), driver ? describeMetrics(driver) : []);
  const driverScores = driver
    ? scores.filter(selection.matchesDriver).sort((a, b) => a.started_at - b.started_at)
    : [];
  getElement("score-history").hidden = driverScores.length < 2;
  scoreChart.setData({
    timeZone,
    unit: "score",
    valueRange: config.score_range,
    points: driverScores.map((row) => ({ time: row.started_at, value: row.score })),
  });
}

function renderMap() {
  const { driver } = selection;
  // A driver's record may be given to that driver, so it must not show other drivers' tracks.
  if (!tables.roads) mapView.setRoads(driver ? [] : backgroundTracks);
  const routes = selection.intervals.map((interval) => ({
    interval,
    shape: interval.speeds.filter(selection.matchesSlot).map((speed) => speed.shape[0]),
  }));
  const createAreaLayer = (isSignificant, style) => ({
    ...style,
    opacity: 0.55,
    radius: (area) => Math.min(6 * area.risk ** 0.6, 20),
    rows: selection.areas.filter((area) => !!area.significant === isSignificant),
    onSelect: selectArea,
  });
  mapView.drawLayers([
    { label: "Routes", colour: GREY, width: 2, rows: routes, onSelect: selectRoute },
    {
      label: "Speeding",
      colour: VIOLET,
      width: driver ? 5 : 3,
      opacity: 0.7,
      rows: selection.episodes,
      onSelect: selectEpisode,
    },
    createAreaLayer(false, { label: "Area above expected, not significant", colour: AMBER }),
    createAreaLayer(true, { label: "High-risk area, significant", colour: "#7a0c05" }),
    ...Object.entries(EVENT_STYLES).map(([type, style]) => ({
      ...style,
      radius: driver ? 6 : 3,
      rows: selection.events.filter((event) => event.kind === type),
      onSelect: selectEvent,
    })),
  ]);
  mapView.fitShapes(
    driver ? [...routes, ...selection.events].map((row) => row.shape) : [config.bounds],
  );
}

function renderTables() {
  const { driver } = selection;
  const leadingColumns = driver ? [TIME_COLUMN] : [TIME_COLUMN, DRIVER_COLUMN];
  eventTable.setRows(selection.events, [...leadingColumns, ...EVENT_COLUMNS]);
  episodeTable.setRows(selection.episodes, [...leadingColumns, ...EPISODE_COLUMNS]);
  areaTable.setRows(selection.areas);
  getElement("area-section").hidden = !selection.hasAreas;
  const isEventCountKnown =
    selection.events.length || (driver ? [driver] : drivers).some((row) => row.resolved_km);
  const isEpisodeCountKnown =
    selection.episodes.length || !driver || driver.limit_km || driver.default_limit_km;
  getElement("event-count").textContent = isEventCountKnown
    ? formatNumber(selection.events.length)
    : "not measurable";
  getElement("episode-count").textContent = isEpisodeCountKnown
    ? formatNumber(selection.episodes.length)
    : "unknown";
}

const searchDrivers = () => driverTable.searchRows(drivers, getElement("search").value);

function renderPage(state) {
  selection = buildSelection(state);
  renderFilters();
  renderDriverRecord();
  renderMap();
  renderTables();
  renderSpeedChart(
    selection.driver &&
      ((selection.events[0] ?? selection.episodes[0])?.interval ?? selection.intervals[0]),
  );
  searchDrivers();
}

// A printed record is not interactive, so it has every event and episode, and their speed charts.
function preparePrintedRecord() {
  if (!getUrlState().driver) return;
  eventTable.renderAllRows();
  episodeTable.renderAllRows();
  const incidentIntervals = new Set(
    [...selection.events, ...selection.episodes].map((row) => row.interval).filter(Boolean),
  );
  const figures = [...incidentIntervals]
    .sort((a, b) => a.time - b.time)
    .map((interval) => {
      const container = createElement("div", { className: "timeline" });
      new Timeline(container).setData(buildChartData(interval));
      return createElement(
        "figure",
        {},
        createElement("figcaption", {}, formatInterval(interval)),
        container,
      );
    });
  getElement("printed-charts").replaceChildren(...figures);
}

addEventListener("beforeprint", preparePrintedRecord);
addEventListener("afterprint", () => {
  eventTable.renderPage();
  episodeTable.renderPage();
});
bindSelectToUrl("driver");
bindSelectToUrl("slot");
bindSelectToUrl("event-type", "kind");
getElement("interval").onchange = () =>
  renderSpeedChart(getDriverIntervals(chartedInterval.driver_id)[getElement("interval").value]);
getElement("search").oninput = searchDrivers;
getElement("print").onclick = () => print();
watchUrlState(renderPage);
