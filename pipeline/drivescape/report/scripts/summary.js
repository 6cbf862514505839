// The page of `drivescape summarise`: road speeds by hour, stop locations and daily totals.
const { links, speeds, hours, stop_locations: stopLocations, days } = tables;
const SPEED_BANDS = [
  { maxKmh: 15, colour: "#a50f15" },
  { maxKmh: 25, colour: "#ef6c2b" },
  { maxKmh: 40, colour: "#e0b400" },
  { maxKmh: 60, colour: "#4aa564" },
  { maxKmh: 90, colour: "#1f78b4" },
  { maxKmh: Infinity, colour: "#332288" },
];
const COMPASS_DIRECTIONS = ["Northbound", "Eastbound", "Southbound", "Westbound"];
const mapView = new MapView(getElement("map-view"), tables.roads, { hasOsmData: config.has_map });
for (const speed of speeds) (links[speed.link_index].speeds ??= []).push(speed);

const formatHour = (hour) => `${String(hour).padStart(2, "0")}:00`;

// Returns the number of passes in `rows`, and their space-mean speed.
function aggregateSpeeds(rows) {
  return {
    passes: sumBy(rows, (row) => row.passes),
    speedKmh: (3.6 * sumBy(rows, (row) => row.length_m)) / sumBy(rows, (row) => row.travel_s),
  };
}

// Returns the column of hourly speeds for one direction of `link`.
function createDirectionColumn(link, isForward) {
  const [startLat, startLon] = link.shape[0];
  const [endLat, endLon] = link.shape.at(-1);
  const quarterTurns = Math.round(
    Math.atan2((endLon - startLon) * computeLonScale(startLat), endLat - startLat) / (Math.PI / 2),
  );
  const formatSpeed = (hour) => {
    const { passes, speedKmh } = aggregateSpeeds(
      link.speeds.filter((row) => row.forward === Number(isForward) && row.hour === hour),
    );
    return passes ? `${formatNumber(speedKmh)} (${formatNumber(passes)})` : null;
  };
  return [COMPASS_DIRECTIONS[(quarterTurns + (isForward ? 4 : 6)) % 4], formatSpeed];
}

function selectLink(link) {
  const container = createElement("div");
  const columns = [
    ["Hour", formatHour, "text"],
    createDirectionColumn(link, true),
    createDirectionColumn(link, false),
  ];
  const linkHours = [...new Set(link.speeds.map((row) => row.hour))].sort((a, b) => a - b);
  new DataTable(container, { columns, pageSize: 24 }).setRows(linkHours);
  mapView.highlightShape(link.shape, formatStreet(link), [
    "km/h, with the number of passes:",
    container,
  ]);
}

function selectStopLocation(row) {
  mapView.highlightShape(row.shape, formatStopLocation(row), [
    formatIdentifier(row.place_category),
    `${formatCount(row.stops, "stop")}, ${formatDuration(row.standing_s)} in total.`,
  ]);
  stopTable.highlightRow(row);
}

const maxHourlyLengthM = Math.max(...hours.map((row) => row.length_m));
const hourTable = new DataTable(getElement("hours"), {
  columns: [
    ["Local hour", (row) => formatHour(row.hour), "text"],
    ["km/h", (row) => formatNumber(aggregateSpeeds([row]).speedKmh)],
    ["km", (row) => formatNumber(row.length_m / 1000, 1)],
    [
      "",
      (row) =>
        createElement("div", { style: `width: ${100 * (row.length_m / maxHourlyLengthM)}%` }),
      "bar",
    ],
  ],
  onSelect: (row) => setUrlState({ hour: row.hour }),
  pageSize: 24,
});
const stopTable = new DataTable(getElement("stop-locations"), {
  columns: [
    ["Stop location", formatStopLocation, "wrapped"],
    ["Category", (row) => formatIdentifier(row.place_category), "wrapped"],
    ["Stops", (row) => formatNumber(row.stops)],
    ["Stopped", (row) => formatDuration(row.standing_s)],
  ],
  onSelect: selectStopLocation,
  pageSize: 10,
});
const dayTable = new DataTable(getElement("days"), {
  columns: [
    ["Vehicle", (day) => day.vehicle, "text"],
    ["Local day", (day) => day.date ?? "unknown", "text"],
    ["Distance", (day) => formatDistance(day.distance_m)],
    ["Driving", (day) => formatDuration(day.driving_s)],
    ["Stopped", (day) => formatDuration(day.standing_s)],
    ["Trips", (day) => formatNumber(day.trips)],
    ["Stops", (day) => formatNumber(day.stops)],
  ],
  pageSize: 20,
  emptyText: "No matches.",
});
const searchDays = () => dayTable.searchRows(days, getElement("search").value);

function formatSpeedBand(index) {
  const { maxKmh } = SPEED_BANDS[index];
  if (index === 0) return `Under ${maxKmh} km/h`;
  const minKmh = SPEED_BANDS[index - 1].maxKmh;
  return maxKmh === Infinity ? `${minKmh} km/h or more` : `${minKmh} to ${maxKmh} km/h`;
}

// Returns a layer per speed band, of either the reliable links or those with few passes. A band
// has one legend entry: on its reliable layer, unless that is empty.
function createSpeedLayers(linksByBand, isReliable) {
  const hasEnoughPasses = (link) => link.filteredSpeed.passes >= config.min_reliable_passes;
  const layers = SPEED_BANDS.map(({ colour }, index) => {
    const bandLinks = linksByBand.get(index) ?? [];
    return {
      label: bandLinks.some(hasEnoughPasses) === isReliable && formatSpeedBand(index),
      colour,
      width: isReliable ? 3.5 : 1.3,
      rows: bandLinks.filter((link) => hasEnoughPasses(link) === isReliable),
      onSelect: selectLink,
    };
  });
  return layers.reverse();
}

function renderPage({ hour }) {
  renderOptions(
    getElement("hour"),
    [["", "All hours"], ...hours.map((row) => [row.hour, formatHour(row.hour)])],
    hour,
  );
  hourTable.highlightRow(hours.find((row) => String(row.hour) === hour));
  for (const link of links)
    link.filteredSpeed = aggregateSpeeds(
      (link.speeds ?? []).filter((row) => !hour || row.hour === +hour),
    );
  const linksByBand = Map.groupBy(
    links.filter((link) => link.filteredSpeed.passes),
    (link) => SPEED_BANDS.findIndex(({ maxKmh }) => link.filteredSpeed.speedKmh < maxKmh),
  );
  mapView.drawLayers([
    ...createSpeedLayers(linksByBand, false),
    ...createSpeedLayers(linksByBand, true),
    {
      label: "Stops, at any hour",
      colour: BLACK,
      opacity: 0.55,
      radius: (row) => 2 + 7 * Math.sqrt(row.stops / stopLocations[0].stops),
      rows: stopLocations,
      onSelect: selectStopLocation,
    },
  ]);
}

hourTable.setRows(hours);
stopTable.setRows(stopLocations);
searchDays();
getElement("search").oninput = searchDays;
bindSelectToUrl("hour");
watchUrlState(renderPage);
mapView.fitShapes((links.length ? links : stopLocations).map((row) => row.shape));
