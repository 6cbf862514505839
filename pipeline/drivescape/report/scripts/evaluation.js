// The map of `drivescape evaluate`: road sections coloured by the selected engine's outcome for the
// selected label.
const OUTCOME_STYLES = {
  trainNegative: { label: "Training: negative", colour: "#9aa3af", width: 3 },
  trainPositive: { label: "Training: positive", colour: "#39424e", width: 3 },
  unmatched: { label: "Unmatched", colour: "#c46fd4", width: 5 },
  trueNegative: { label: "Test: true negative", colour: "#8fcbef", width: 6 },
  truePositive: { label: "Test: true positive", colour: "#0072b2", width: 7 },
  falsePositive: { label: "Test: false positive", colour: AMBER, width: 7 },
  falseNegative: { label: "Test: false negative", colour: RED, width: 7 },
};

// Returns a key of OUTCOME_STYLES. Without a `labelIndex`, all labels count, and a false negative
// takes precedence over a false positive.
function classifyOutcome(section, engineIndex, labelIndex) {
  if (section.split === null) return "unmatched";
  const filterLabels = (indices) => indices.filter((index) => +(labelIndex ?? index) === index);
  const trueLabels = filterLabels(section.true_labels);
  if (section.split === "train") return trueLabels.length ? "trainPositive" : "trainNegative";
  const predictedLabels = filterLabels(section.predictions[engineIndex] ?? []);
  if (trueLabels.some((index) => !predictedLabels.includes(index))) return "falseNegative";
  if (predictedLabels.length > trueLabels.length) return "falsePositive";
  return trueLabels.length ? "truePositive" : "trueNegative";
}

const formatLabels = (indices) =>
  indices?.map((index) => formatIdentifier(config.labels[index])).join(", ") || "none";

function initialiseMap() {
  const mapView = new MapView(getElement("map-view"), []);
  const errorTable = new DataTable(getElement("errors"), {
    columns: [
      ["Road section", (section) => section.id, "text"],
      ["Labels", (section) => formatLabels(section.true_labels), "wrapped"],
      ["Predicted", (section) => formatLabels(section.predictedLabels), "wrapped"],
    ],
    onSelect: (section) => {
      mapView.fitShapes([section.shape]);
      selectSection(section);
    },
    pageSize: 8,
  });
  let renderedRegion = null;

  function selectSection(section) {
    mapView.highlightShape(section.shape, section.id, [
      OUTCOME_STYLES[section.outcome].label,
      `Labels: ${formatLabels(section.true_labels)}`,
      section.split === "test" && `Predicted: ${formatLabels(section.predictedLabels)}`,
    ]);
    errorTable.highlightRow(section);
  }

  // `region`, `engine` and `label` are indices.
  function renderPage({ region = "0", engine = String(config.best_engine_index), label }) {
    renderOptions(getElement("region"), [...config.regions.entries()], region);
    renderOptions(
      getElement("engine"),
      config.engines.map((name, index) => [
        index,
        index === config.best_engine_index ? `${name} (best)` : name,
      ]),
      engine,
    );
    renderOptions(
      getElement("label"),
      [["", "All labels"], ...config.labels.map((name, index) => [index, formatIdentifier(name)])],
      label,
    );
    const sections = tables[`sections${region}`];
    const roads = tables[`roads${region}`] ?? [];
    for (const section of sections) {
      section.outcome = classifyOutcome(section, engine, label);
      section.predictedLabels = section.predictions[engine];
    }
    mapView.drawLayers(
      Object.entries(OUTCOME_STYLES).map(([outcome, style]) => ({
        ...style,
        rows: sections.filter((section) => section.outcome === outcome),
        onSelect: selectSection,
      })),
    );
    errorTable.setRows(
      sections.filter((section) => ["falseNegative", "falsePositive"].includes(section.outcome)),
    );
    if (renderedRegion === region) return;
    renderedRegion = region;
    mapView.setRoads(roads);
    // An unmatched section may be anywhere on Earth, so it sets the view only as a last resort.
    const fittedRows = [sections.filter((section) => section.split), roads, sections].find(
      (rows) => rows.length,
    );
    mapView.fitShapes(fittedRows.map((row) => row.shape));
  }

  for (const id of ["region", "engine", "label"]) bindSelectToUrl(id);
  watchUrlState(renderPage);
}

if (config.regions.length) initialiseMap();
