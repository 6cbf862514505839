// The map of every page: Leaflet with an embedded base map, labels, a legend and a details panel.
const ROAD_STYLES = [
  { classPattern: /^service/, colour: "#e0ded7", width: 0.8, minLabelZoom: 18 },
  {
    classPattern: /^(?!service|secondary|tertiary|motorway|trunk|primary)/,
    colour: "#d0cec6",
    width: 1.1,
    minLabelZoom: 15.5,
  },
  { classPattern: /^(secondary|tertiary)/, colour: "#c6c1b5", width: 1.8, minLabelZoom: 14 },
  { classPattern: /^(motorway|trunk|primary)/, colour: "#c2b79d", width: 2.6, minLabelZoom: 13 },
];
const HIT_RADIUS_PX = 22;
const MARKER_HIT_BONUS_PX = 8;
const LINES_PER_PATH = 40;
const MAX_LABELS = 70;
const MIN_POI_LABEL_ZOOM = 16;
const MAX_EXACTLY_FITTED_SHAPES = 500;

class MapView {
  // Each of `roads` has a `shape`, and optionally a `road_class` and a `street`.
  constructor(root, roads, { hasOsmData = true } = {}) {
    this.root = root;
    this.detailsPanel = root.querySelector(".details");
    this.layers = [];
    this.poiLabels = []; // { text, point }
    const container = root.querySelector(".map");
    const map = L.map(container, {
      preferCanvas: true,
      maxZoom: 20,
      zoomSnap: 0.5,
      scrollWheelZoom: false,
      zoomAnimation: false,
    });
    this.map = map;
    map.attributionControl.setPrefix("Leaflet");
    if (hasOsmData)
      map.attributionControl.addAttribution(
        '© <a href="https://www.openstreetmap.org/copyright">OpenStreetMap contributors</a>, ODbL',
      );
    L.control.scale({ imperial: false }).addTo(map);
    map.createPane("roads").style.zIndex = 350;
    map.createPane("highlight").style.zIndex = 380;
    this.roadGroup = L.layerGroup().addTo(map);
    this.dataGroup = L.layerGroup().addTo(map);
    this.highlightGroup = L.layerGroup().addTo(map);
    this.labelGroup = L.layerGroup().addTo(map);
    this.setRoads(roads);
    this.addListeners(container);
    this.showDetails();
  }

  addListeners(container) {
    const { map } = this;
    // The wheel scrolls the page unless the map has the focus.
    map.on("focus", () => map.scrollWheelZoom.enable());
    map.on("blur", () => map.scrollWheelZoom.disable());
    map.on("zoomend", () => this.scaleRoadWidths());
    map.on("moveend", () => this.drawLabels());
    map.on("click", (event) => this.selectNearestRow(event.latlng));
    container.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.target !== container) return;
      event.preventDefault();
      event.stopPropagation();
      this.selectNearestRow(map.getCenter(), 3 * HIT_RADIUS_PX);
    });
    new ResizeObserver(() => map.invalidateSize()).observe(container);
    matchMedia("print").addEventListener("change", () => {
      map.invalidateSize();
      this.fitShapes(this.fittedShapes);
    });
  }

  setRoads(roads) {
    this.roadGroup.clearLayers();
    this.namedRoadGroups = []; // major roads first
    this.fallbackCentre = roads[0]?.shape[0] ?? [0, 0];
    const roadsByClass = Map.groupBy(roads, (road) => road.road_class ?? "");
    for (const { classPattern, colour, width, minLabelZoom } of ROAD_STYLES) {
      const rows = [...roadsByClass]
        .filter(([roadClass]) => classPattern.test(roadClass))
        .flatMap(([, classRows]) => classRows);
      addLines(
        this.roadGroup,
        rows.map((road) => road.shape),
        { color: colour, weight: width, baseWeight: width, pane: "roads" },
      );
      this.namedRoadGroups.unshift({ minLabelZoom, rows: rows.filter((road) => road.street) });
    }
    if (this.fittedShapes) this.scaleRoadWidths();
  }

  scaleRoadWidths() {
    const factor = 1.6 ** clampNumber(this.map.getZoom() - 15, 0, 4);
    this.roadGroup.eachLayer((line) => line.setStyle({ weight: line.options.baseWeight * factor }));
  }

  // Replaces the data layers. Later layers are drawn on top, and falsy or empty ones are skipped.
  // A layer has `rows`, a `colour`, and either a line `width` or a marker `radius`, which may be a
  // function of the row. Its optional fields are `label` (for the legend), `opacity`, `dashArray`,
  // `outlineColour`, `getShape(row)` and `onSelect(row, latlng)`.
  drawLayers(layers) {
    this.layers = layers.filter((layer) => layer && layer.rows.length);
    this.dataGroup.clearLayers();
    this.highlightGroup.clearLayers();
    for (const layer of this.layers) {
      layer.getShape ??= (row) => row.shape;
      const { rows, colour, width, opacity = 1, dashArray, getShape } = layer;
      if (layer.radius) addMarkers(this.dataGroup, layer);
      else
        addLines(this.dataGroup, rows.map(getShape), {
          color: colour,
          weight: width,
          opacity,
          dashArray,
          lineCap: dashArray ? "butt" : "round",
        });
    }
    const legendItems = this.layers.filter((layer) => layer.label).map(createLegendItem);
    this.root.querySelector(".legend").replaceChildren(...legendItems.reverse());
    this.showDetails();
    if (this.fittedShapes) this.drawLabels();
  }

  fitShapes(shapes, maxZoom = 17) {
    this.fittedShapes = shapes;
    const bounds = computeBounds(shapes ?? []);
    this.map.invalidateSize();
    if (bounds) this.map.fitBounds(bounds, { padding: [24, 24], maxZoom, animate: false });
    else if (this.map.getZoom() === undefined) this.map.setView(this.fallbackCentre, 13);
  }

  // Highlights `shape`, pans it into view, and shows `title` and `paragraphs` in the details panel.
  highlightShape(shape, title, paragraphs) {
    this.highlightGroup.clearLayers();
    if (shape?.length) {
      const style = { color: "#ffe100", opacity: 0.95, pane: "highlight", interactive: false };
      this.highlightGroup.addLayer(
        shape.length > 1
          ? L.polyline(shape, { ...style, weight: 20 })
          : L.circleMarker(shape[0], { ...style, radius: 14, fillOpacity: 0.9 }),
      );
      this.map.panInside(getMiddleVertex(shape), { padding: [40, 40], animate: false });
    }
    this.showDetails(title, paragraphs);
  }

  // `paragraphs` are strings or nodes, and falsy ones are skipped. Without a `title`, shows a hint.
  showDetails(title, paragraphs = []) {
    if (!title) {
      const hint = isTouchScreen
        ? "Tap a feature on the map for details."
        : "Click a feature on the map for details. Or pan with the arrow keys, and press Enter to select the feature at the centre.";
      this.detailsPanel.replaceChildren(createElement("p", { className: "muted" }, hint));
      return;
    }
    const nodes = paragraphs
      .filter(Boolean)
      .map((content) => (content instanceof Node ? content : createElement("p", {}, content)));
    this.detailsPanel.replaceChildren(createElement("h3", {}, title), ...nodes);
  }

  // Calls `onSelect` for the row that is nearest to `latlng`, if one is within `radiusPx`.
  selectNearestRow(latlng, radiusPx = HIT_RADIUS_PX) {
    const pixelsPerDegree = (256 * 2 ** this.map.getZoom()) / 360 / computeLonScale(latlng.lat);
    let nearest = { distancePx: radiusPx };
    for (const layer of this.layers.filter(({ onSelect }) => onSelect)) {
      const bonusPx = layer.radius ? MARKER_HIT_BONUS_PX : 0;
      for (const row of layer.rows) {
        const distancePx =
          projectOntoShape(layer.getShape(row), latlng).distanceDeg * pixelsPerDegree - bonusPx;
        if (distancePx <= nearest.distancePx) nearest = { distancePx, layer, row };
      }
    }
    nearest.layer?.onSelect(nearest.row, latlng);
  }

  // Draws `poiLabels`, then each street's name once, major roads first. Labels do not overlap.
  drawLabels() {
    const bounds = this.map.getBounds().pad(-0.04);
    const zoom = this.map.getZoom();
    const labelBoxes = [];
    const labelledStreets = new Set();
    this.labelGroup.clearLayers();

    // Returns whether there was space for the label.
    const addLabel = (text, point, angleRad, className) => {
      const { x, y } = this.map.latLngToContainerPoint(point);
      const halfLengthPx = 3.2 * text.length;
      const halfWidthPx = Math.abs(halfLengthPx * Math.cos(angleRad)) + 7;
      const halfHeightPx = Math.abs(halfLengthPx * Math.sin(angleRad)) + 7;
      const box = L.bounds(
        [x - halfWidthPx, y - halfHeightPx],
        [x + halfWidthPx, y + halfHeightPx],
      );
      if (labelBoxes.length >= MAX_LABELS || labelBoxes.some((other) => other.intersects(box)))
        return false;
      const html = createElement("span", {}, text);
      html.style.rotate = `${angleRad}rad`;
      const icon = L.divIcon({ html, className, iconSize: [0, 0] });
      this.labelGroup.addLayer(L.marker(point, { icon, interactive: false, keyboard: false }));
      labelBoxes.push(box);
      return true;
    };

    for (const { text, point } of zoom >= MIN_POI_LABEL_ZOOM ? this.poiLabels : []) {
      if (bounds.contains(point)) addLabel(text, point, 0, "map-label poi");
    }
    for (const { rows } of this.namedRoadGroups.filter(
      ({ minLabelZoom }) => zoom >= minLabelZoom,
    )) {
      for (const { street, shape } of rows) {
        const [startLat, startLon] = shape[(shape.length >> 1) - 1];
        const [endLat, endLon] = getMiddleVertex(shape);
        const midpoint = [(startLat + endLat) / 2, (startLon + endLon) / 2];
        if (labelledStreets.has(street) || !bounds.contains(midpoint)) continue;
        const angleRad =
          Math.atan((startLat - endLat) / ((endLon - startLon) * computeLonScale(midpoint[0]))) ||
          0;
        if (addLabel(street, midpoint, angleRad, "map-label")) labelledStreets.add(street);
      }
    }
  }
}

// Lines are batched, since one huge path and thousands of small paths are both slow to stroke.
function addLines(group, shapes, style) {
  for (let start = 0; start < shapes.length; start += LINES_PER_PATH) {
    group.addLayer(
      L.polyline(shapes.slice(start, start + LINES_PER_PATH), { ...style, interactive: false }),
    );
  }
}

function addMarkers(group, { rows, colour, radius, opacity = 1, outlineColour, getShape }) {
  const style = {
    color: outlineColour ?? WHITE,
    weight: outlineColour ? 2.5 : 1,
    fillColor: colour,
    fillOpacity: opacity,
    interactive: false,
  };
  for (const row of rows) {
    group.addLayer(
      L.circleMarker(getShape(row)[0], {
        ...style,
        radius: typeof radius === "function" ? radius(row) : radius,
      }),
    );
  }
}

function createLegendItem({ label, colour, width, radius, dashArray, outlineColour }) {
  const swatch = createElement("i", { className: radius ? "marker" : "line" });
  if (radius)
    Object.assign(swatch.style, { background: colour, borderColor: outlineColour ?? colour });
  else
    swatch.style.borderTop = `${Math.min(width, 8)}px ${dashArray ? "dashed" : "solid"} ${colour}`;
  return createElement("li", {}, swatch, label);
}

// Returns [[south, west], [north, east]], or null if `shapes` have no points. For many shapes, only
// their first points count, without the outer 1/128 on each side, so that outliers do not zoom out.
function computeBounds(shapes) {
  const firstPoints = shapes.map((shape) => shape[0]).filter(Boolean);
  if (!firstPoints.length) return null;
  const isTrimmed = firstPoints.length > MAX_EXACTLY_FITTED_SHAPES;
  const points = isTrimmed ? firstPoints : shapes.flat();
  const trimmedCount = isTrimmed ? points.length >> 7 : 0;
  const [lats, lons] = [0, 1].map((axis) =>
    Float64Array.from(points, (point) => point[axis]).sort(),
  );
  return [trimmedCount, -1 - trimmedCount].map((index) => [lats.at(index), lons.at(index)]);
}
