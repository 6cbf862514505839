// The page of `drivescape label`: the user labels road sections and downloads them as a CSV file.
const { proposals, pois, roads } = tables;
const { labels } = config;
const POI_RADIUS_M = 120;
const COLLAPSED_POI_COUNT = 14;
const MAX_POI_LABELS = 40;
const MIN_SECTION_LENGTH_M = 30;
const OVERLAP_TOLERANCE_M = 2;
const SAMPLE_SPACING_M = 5;
const MIN_STRAIGHTNESS = 0.5;
const SAME_STREET_BONUS = 0.3;
const DOUBLE_TAP_MS = 500;
const STRATUM_TEXTS = {
  least_sure: "The model is uncertain here",
  random: "Sampled at random",
  added: "Added by you",
};
const computeSectionId = (shape) =>
  `s${[shape[0], shape.at(-1)]
    .flat()
    .map((degrees) => Math.round(Math.abs(degrees) * 1e5).toString(36))
    .join("")}`;
const toLatLng = ([lat, lng]) => ({ lat, lng });
const isSameJson = (a, b) => JSON.stringify(a) === JSON.stringify(b);

// Storage. All tabs and pages of one map share an object of records by section id, and earlier
// releases wrote the same format: { id, shape, street, stratum, values, unsure, isJudged }.
// `isJudged` is true once the user has accepted the labels. A record's optional `draft` contains
// the `values` and `unsure` that are not accepted yet.

let failedWrites = {};

function readRecords() {
  try {
    return { ...JSON.parse(localStorage.getItem(config.storage_key)), ...failedWrites };
  } catch {
    return { ...failedWrites };
  }
}

// An undefined `record` deletes the entry.
function writeRecord(id, record) {
  try {
    localStorage.setItem(config.storage_key, JSON.stringify({ ...readRecords(), [id]: record }));
    failedWrites = {};
  } catch {
    failedWrites[id] = record;
  }
  getElement("storage-error").hidden = !Object.keys(failedWrites).length;
  loadRecords();
}

const proposalsById = new Map(
  proposals.map((row) => [
    computeSectionId(row.shape),
    {
      id: computeSectionId(row.shape),
      shape: row.shape,
      street: row.street,
      stratum: row.stratum,
      probabilities: labels.map((_, index) => row[`probability${index}`]),
      predictions: labels.map((_, index) => !!row[`predicted${index}`]),
    },
  ]),
);
const sectionsById = new Map();
const overlappingPairs = [];
let records = {};
let sections = [];
let currentSection = null;
let isAdding = false;

function loadRecords() {
  records = readRecords();
  const unproposedRecords = Object.values(records).filter(
    (record) => record && !proposalsById.has(record.id),
  );
  sections = [...proposalsById.values(), ...unproposedRecords].map(registerSection);
}

// Returns one object per id, so that sections can be compared by identity.
function registerSection(section) {
  if (!sectionsById.has(section.id)) {
    for (const other of sectionsById.values()) {
      if (isSameSection(section.shape, other.shape)) overlappingPairs.push([section, other]);
    }
    sectionsById.set(section.id, section);
  }
  return sectionsById.get(section.id);
}

// Returns the stored record of a section, or a new one with the model's predictions.
function getRecord({ id, shape, street, stratum, predictions }) {
  return (
    records[id] ?? {
      id,
      shape,
      street,
      stratum,
      values: predictions ?? labels.map(() => false),
      unsure: labels.map(() => false),
      isJudged: false,
    }
  );
}

function getCheckboxes(section) {
  const { values, unsure } = getRecord(section).draft ?? getRecord(section);
  return { values: [...values], unsure: [...unsure] };
}

const isAccepted = (section) => !!records[section.id]?.isJudged;
const hasPendingChange = (section) => isAccepted(section) && !!records[section.id].draft;
const findConflicts = () =>
  overlappingPairs.filter(
    (pair) => pair.every(isAccepted) && !isSameJson(...pair.map(({ id }) => records[id].values)),
  );

// Geometry of sections.

const computeDistanceToShapeM = (shape, point) =>
  projectOntoShape(shape, toLatLng(point)).distanceDeg * METRES_PER_DEGREE;
const isOnShape = (shape, point) => computeDistanceToShapeM(shape, point) <= OVERLAP_TOLERANCE_M;
const getPointAt = (shape, offsetM) => sliceShape(shape, 0, Math.max(offsetM, 0.01)).at(-1);

// Returns whether more than `config.max_overlap_fraction` of the shorter shape lies on the other.
// `drivescape fit` applies the same test.
function isSameSection(a, b) {
  if (computeDistanceM(a[0], b[0]) > 2 * config.section_length_m) return false;
  const [shorter, longer] = computeLengthM(a) < computeLengthM(b) ? [a, b] : [b, a];
  const points = Array.from(
    { length: Math.ceil(computeLengthM(shorter) / SAMPLE_SPACING_M) },
    (_, index) => getPointAt(shorter, (index + 0.5) * SAMPLE_SPACING_M),
  );
  return (
    points.filter((point) => isOnShape(longer, point)).length >
    config.max_overlap_fraction * points.length
  );
}

const arcs = roads.flatMap((road) =>
  [
    (road.forward_allowed || !road.backward_allowed) && {
      road,
      fromNode: road.from_node,
      toNode: road.to_node,
      shape: road.shape,
    },
    road.backward_allowed && {
      road,
      fromNode: road.to_node,
      toNode: road.from_node,
      shape: road.shape.toReversed(),
    },
  ].filter(Boolean),
);
const outgoingArcs = Map.groupBy(arcs, (arc) => arc.fromNode);
const incomingArcs = Map.groupBy(arcs, (arc) => arc.toNode);
const computeAngleRad = ([startLat, startLon], [endLat, endLon]) =>
  Math.atan2(endLat - startLat, (endLon - startLon) * computeLonScale(startLat));

// Returns the cosine of the turn angle from `arc` to `nextArc`, plus a bonus for the same street.
function scoreStraightness(arc, nextArc) {
  const turnRad = computeAngleRad(...arc.shape.slice(-2)) - computeAngleRad(...nextArc.shape);
  return Math.cos(turnRad) + SAME_STREET_BONUS * (arc.road.street === nextArc.road.street);
}

// Returns a section centred on `latlng` on `road`, extended along the straightest legal arcs.
function buildSectionShape(road, latlng) {
  const path = [arcs.find((arc) => arc.road === road)];
  const halfLengthM = config.section_length_m / 2;
  const findStraightestArc = (candidates, scoreArc) =>
    (candidates ?? [])
      .filter(
        (arc) =>
          scoreArc(arc) > MIN_STRAIGHTNESS && !path.some((pathArc) => pathArc.road === arc.road),
      )
      .sort((a, b) => scoreArc(b) - scoreArc(a))[0];
  const joinPath = () => path.flatMap((arc, index) => arc.shape.slice(index ? 1 : 0));
  let centreM = projectOntoShape(path[0].shape, latlng).offsetM;
  while (centreM < halfLengthM) {
    const previousArc = findStraightestArc(incomingArcs.get(path[0].fromNode), (arc) =>
      scoreStraightness(arc, path[0]),
    );
    if (!previousArc) break;
    path.unshift(previousArc);
    centreM += computeLengthM(previousArc.shape);
  }
  while (computeLengthM(joinPath()) < centreM + halfLengthM) {
    const nextArc = findStraightestArc(outgoingArcs.get(path.at(-1).toNode), (arc) =>
      scoreStraightness(path.at(-1), arc),
    );
    if (!nextArc) break;
    path.push(nextArc);
  }
  return sliceShape(joinPath(), Math.max(centreM - halfLengthM, 0), centreM + halfLengthM);
}

// Rendering.

const mapView = new MapView(getElement("map-view"), roads);
const mapContainer = mapView.map.getContainer();
const formatPoi = (poi) =>
  poi.name ? `${poi.name} (${poi.category.replaceAll("_", " ")})` : formatIdentifier(poi.category);
const formatValues = (section) =>
  labels
    .filter((_, index) => records[section.id].values[index])
    .map(formatIdentifier)
    .join(", ") || "None";
const formatLabels = (section) =>
  isAccepted(section)
    ? `${formatValues(section)}${hasPendingChange(section) ? " (change not accepted)" : ""}`
    : "Not labelled";
const sectionTable = new DataTable(getElement("sections"), {
  columns: [
    ["Street", formatStreet, "wrapped"],
    ["Labels", formatLabels, "wrapped"],
    ["Reason for selection", (section) => STRATUM_TEXTS[section.stratum], "wrapped"],
  ],
  onSelect: revealSection,
});

function showMessage(text) {
  getElement("message").textContent = text;
}

function renderCheckboxes() {
  const focusedId = document.activeElement?.id;
  const checkboxes = getCheckboxes(currentSection);
  const createCheckbox = (field, index, ...caption) =>
    createElement(
      "label",
      {},
      createElement("input", {
        type: "checkbox",
        id: `${field}-${index}`,
        checked: checkboxes[field][index],
        onchange: () => runAction(() => toggleCheckbox(field, index)),
      }),
      ...caption,
    );
  const items = labels.map((label, index) => {
    const probability = currentSection.probabilities?.[index];
    return createElement(
      "li",
      {},
      createCheckbox(
        "values",
        index,
        index < 9 && createElement("kbd", {}, index + 1),
        ` ${formatIdentifier(label)}`,
        probability != null &&
          createElement("small", { className: "muted" }, ` ${formatPercent(probability)}`),
      ),
      createCheckbox("unsure", index, createElement("small", {}, "unsure")),
    );
  });
  getElement("label-options").replaceChildren(...items);
  getElement(focusedId)?.focus({ preventScroll: true });
}

function renderControls() {
  renderCheckboxes();
  const acceptedCount = sections.filter(isAccepted).length;
  const status = hasPendingChange(currentSection)
    ? " (change not accepted)"
    : isAccepted(currentSection)
      ? " (labelled)"
      : "";
  getElement("progress").textContent = `${acceptedCount} of ${sections.length} labelled`;
  getElement("current").textContent =
    `${formatStreet(currentSection)}: ${STRATUM_TEXTS[currentSection.stratum].toLowerCase()}${status}`;
  getElement("save").disabled = !acceptedCount;
  getElement("add").ariaPressed = isAdding;
  renderWarning(
    "pending",
    sections.filter(hasPendingChange).map((section) => [section]),
  );
  renderWarning("conflicts", findConflicts());
  sectionTable.setRows(sections);
  sectionTable.highlightRow(currentSection);
}

// Each of `groups` is a list item with links to its sections.
function renderWarning(id, groups) {
  const createLink = (section) =>
    createLinkButton(`${formatStreet(section)}: ${formatValues(section)}`, () =>
      revealSection(section),
    );
  const items = groups.map((group) =>
    createElement(
      "li",
      {},
      group.flatMap((section, index) => [index > 0 && " and ", createLink(section)]),
    ),
  );
  getElement(id).hidden = !groups.length;
  getElement(id)
    .querySelector("ul")
    .replaceChildren(...items);
}

// Returns the POIs to draw around `section`, nearest first, after setting their `distanceM`.
function findSurroundingPois(section) {
  const midpoint = getMiddleVertex(section.shape);
  const surroundingPois = pois.filter(
    (poi) => computeDistanceM(poi.shape[0], midpoint) < 3 * config.section_length_m,
  );
  for (const poi of surroundingPois)
    poi.distanceM = computeDistanceToShapeM(section.shape, poi.shape[0]);
  return surroundingPois.sort((a, b) => a.distanceM - b.distanceM);
}

function renderMap() {
  const surroundingPois = findSurroundingPois(currentSection);
  const listedPois = surroundingPois.filter(
    (poi) => poi.distanceM <= POI_RADIUS_M && (poi.name || poi.category !== "pedestrian_street"),
  );
  mapView.poiLabels = listedPois
    .slice(0, MAX_POI_LABELS)
    .map((poi) => ({ text: poi.name ?? formatIdentifier(poi.category), point: poi.shape[0] }));
  const createSectionLayer = (isLabelled, style) => ({
    ...style,
    width: 5,
    rows: sections.filter(
      (section) => section !== currentSection && isAccepted(section) === isLabelled,
    ),
    onSelect: !isAdding && openSection,
  });
  const selectPoi = (poi) =>
    mapView.highlightShape(poi.shape, formatPoi(poi), [
      `${formatDistance(poi.distanceM)} from the section`,
    ]);
  mapView.drawLayers([
    isAdding && { colour: GREY, width: 1, opacity: 0, rows: roads, onSelect: addSection },
    createSectionLayer(false, { label: "Not labelled", colour: AMBER }),
    createSectionLayer(true, { label: "Labelled", colour: GREEN }),
    { label: "This section", colour: RED, width: 7, rows: [currentSection] },
    {
      label: "POI",
      colour: BLUE,
      radius: 4,
      rows: surroundingPois,
      onSelect: !isAdding && selectPoi,
    },
  ]);
  if (isAdding)
    mapView.showDetails("Add a section", [
      "Click a road, or pan the map and press Enter on it. Escape cancels.",
    ]);
  else renderPoiList(listedPois);
}

function renderPoiList(listedPois) {
  const createList = (rows) =>
    createElement(
      "ul",
      { className: "unstyled-list" },
      rows.map((poi) =>
        createElement("li", {}, `${formatPoi(poi)}, ${formatDistance(poi.distanceM)}`),
      ),
    );
  const collapsedPois = listedPois.slice(COLLAPSED_POI_COUNT);
  mapView.showDetails(`${formatCount(listedPois.length, "POI")} within ${POI_RADIUS_M} m`, [
    createList(listedPois.slice(0, COLLAPSED_POI_COUNT)),
    collapsedPois.length &&
      createElement(
        "details",
        {},
        createElement("summary", {}, `${formatNumber(collapsedPois.length)} more`),
        createList(collapsedPois),
      ),
  ]);
}

// Actions.

const resetFocus = () =>
  (isAdding ? mapContainer : getElement("current")).focus({ preventScroll: true });

function openSection(section) {
  currentSection = section;
  isAdding = false;
  showMessage("");
  mapView.fitShapes([currentSection.shape], 17.5);
  renderMap();
  renderControls();
}

function revealSection(section) {
  openSection(section);
  getElement("map-view").scrollIntoView();
  resetFocus();
}

// Loads the changes of other tabs. Returns true if they include the current section.
function syncWithStorage() {
  const previousRecords = records;
  loadRecords();
  if (isSameJson(previousRecords, records)) return false;
  const hasChanged = !isSameJson(previousRecords[currentSection.id], records[currentSection.id]);
  if (sections.includes(currentSection)) {
    renderMap();
    renderControls();
  } else {
    openSection(sections[0]);
  }
  if (hasChanged)
    showMessage("Another tab changed the open section. This tab now shows that change.");
  return hasChanged;
}

// An action on a record that changed since it was rendered is dropped.
function runAction(action) {
  if (!syncWithStorage()) action();
}

function toggleCheckbox(field, index) {
  const record = getRecord(currentSection);
  const draft = getCheckboxes(currentSection);
  draft[field][index] = !draft[field][index];
  const isUnchanged = isSameJson(draft, { values: record.values, unsure: record.unsure });
  writeRecord(currentSection.id, { ...record, draft: isUnchanged ? undefined : draft });
  showMessage("");
  renderControls();
}

const moveSelection = (offset) =>
  openSection(sections.at((sections.indexOf(currentSection) + offset) % sections.length));

function acceptSection() {
  writeRecord(currentSection.id, {
    ...getRecord(currentSection),
    ...getCheckboxes(currentSection),
    draft: undefined,
    isJudged: true,
  });
  const searchOrder = [...sections.slice(sections.indexOf(currentSection)), ...sections];
  openSection(searchOrder.find((section) => !isAccepted(section)) ?? currentSection);
}

function withdrawLabels() {
  const index = sections.indexOf(currentSection);
  writeRecord(currentSection.id, undefined);
  openSection(sections.includes(currentSection) ? currentSection : sections[index - 1]);
}

function setAddMode(isEnabled) {
  isAdding = isEnabled;
  showMessage("");
  renderMap();
  renderControls();
  if (isAdding) mapContainer.focus();
}

// Adds and opens a section at `latlng` on `road`, or opens an existing section that covers it.
function addSection(road, latlng) {
  loadRecords();
  const shape = buildSectionShape(road, latlng);
  if (computeLengthM(shape) < MIN_SECTION_LENGTH_M)
    return mapView.showDetails("That road is too short", ["Click another."]);
  const id = computeSectionId(shape);
  const clickedPoint = getPointAt(road.shape, projectOntoShape(road.shape, latlng).offsetM);
  const candidates = [
    ...sections.filter(isAccepted),
    ...sections.filter((section) => !isAccepted(section)),
  ];
  const existingSection =
    candidates.find((section) => isOnShape(section.shape, clickedPoint)) ??
    candidates.find((section) => section.id === id || isSameSection(section.shape, shape));
  if (!existingSection)
    writeRecord(id, getRecord({ id, shape, street: road.street, stratum: "added" }));
  openSection(existingSection ?? sectionsById.get(id));
  if (existingSection) showMessage("This section already covers that road, so none was added.");
  resetFocus();
}

function formatCsv(acceptedRecords) {
  // A spreadsheet would evaluate a name that starts like a formula, so it gets an apostrophe.
  const quoteCell = (text) => `"${text.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  const toWkt = (shape) =>
    `LINESTRING (${shape.map(([lat, lon]) => `${L.Util.wrapNum(lon, [-180, 180]).toFixed(6)} ${lat.toFixed(6)}`).join(", ")})`;
  const header = ["sample_id", "street", "stratum", ...labels.map(quoteCell), "unsure", "geometry"];
  const rows = acceptedRecords.map(({ id, street, stratum, values, unsure, shape }) => [
    id,
    quoteCell(street ?? ""),
    stratum,
    ...values.map(Number),
    quoteCell(labels.filter((_, index) => unsure[index]).join(" ")),
    quoteCell(toWkt(shape)),
  ]);
  return [header, ...rows].map((row) => `${row.join(",")}\n`).join("");
}

function saveFile() {
  syncWithStorage();
  const acceptedRecords = sections.filter(isAccepted).map(getRecord);
  if (!acceptedRecords.length)
    return showMessage("There is nothing to save. Accept a section first.");
  const file = new Blob(["\ufeff", formatCsv(acceptedRecords)], { type: "text/csv" });
  createElement("a", { href: URL.createObjectURL(file), download: config.file_name }).click();
  const pendingCount = sections.filter(hasPendingChange).length;
  const conflictCount = findConflicts().length;
  const sentences = [
    `Saved ${formatCount(acceptedRecords.length, "section")}.`,
    pendingCount &&
      `The file omits ${formatCount(pendingCount, "change")} that you have not accepted.`,
    conflictCount && `It has ${formatCount(conflictCount, "conflict")}, which fit rejects.`,
  ];
  showMessage(sentences.filter(Boolean).join(" "));
}

// Input.

// By button id.
const ACTIONS = {
  accept: { key: "enter", action: () => runAction(acceptSection) },
  withdraw: { key: "x", action: () => runAction(withdrawLabels) },
  previous: { key: "p", action: () => moveSelection(-1) },
  next: { key: "n", action: () => moveSelection(1) },
  add: { key: "a", action: () => setAddMode(!isAdding) },
  save: { key: "s", action: saveFile },
};
for (const [id, { action }] of Object.entries(ACTIONS)) getElement(id).onclick = action;

// Accept and Withdraw can open another section, which the rest of a double click must not change.
let recordClickMs = null;
function suppressDoubleClick(event) {
  const changesRecord = !!event.target.closest("#accept, #withdraw");
  // A touch browser may report each tap of a double tap as a first click.
  const isDoubleTap =
    isTouchScreen && changesRecord && event.timeStamp - recordClickMs < DOUBLE_TAP_MS;
  if (recordClickMs !== null && (event.detail > 1 || isDoubleTap)) {
    event.preventDefault();
    event.stopPropagation();
    resetFocus();
  } else {
    recordClickMs = changesRecord ? event.timeStamp : null;
  }
}

// A clicked control must not keep the focus, or Enter would activate it again instead of accepting.
function releaseClickedControl(event) {
  if (event.detail && event.composedPath().some((node) => node.matches?.("button, summary")))
    resetFocus();
}

// Returns the action of the pressed key, if it has one.
function findShortcut(event) {
  const index = Number(event.code.match(/^(?:Digit|Numpad)([1-9])$/)?.[1]) - 1;
  if (index < labels.length)
    return () => runAction(() => toggleCheckbox(event.shiftKey ? "unsure" : "values", index));
  if (event.key === "Escape") return () => setAddMode(false);
  return Object.values(ACTIONS).find(({ key }) => key === event.key.toLowerCase())?.action;
}

function handleKeyDown(event) {
  const action = !(event.ctrlKey || event.metaKey || event.altKey) && findShortcut(event);
  if (!action) return;
  if (event.key === "Enter" && !event.repeat) {
    if (event.target === mapContainer && !isAdding)
      showMessage(
        "On the map, Enter selects what is at the centre. To accept, press Escape and then Enter.",
      );
    if (isAdding || event.target.closest("button, a, summary, .map")) return;
  }
  event.preventDefault();
  event.stopPropagation();
  if (event.repeat) return;
  action();
  resetFocus();
}

addEventListener("click", suppressDoubleClick, { capture: true });
addEventListener("click", releaseClickedControl);
addEventListener("keydown", handleKeyDown, { capture: true });
addEventListener("storage", syncWithStorage);

loadRecords();
openSection(sections.find((section) => !isAccepted(section)) ?? sections[0]);
