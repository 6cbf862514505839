// The page of `drivescape kinds`: links coloured by road type. The column `kind` is the type's id.
const { links, road_types: roadTypes } = tables;
const mapView = new MapView(getElement("map-view"), tables.roads);
const linksByType = Map.groupBy(links, (link) => link.kind);
const formatRoadType = (type) => `${type.kind}: ${type.name.replaceAll("_", " ")}`;

const typeTable = new DataTable(getElement("road-types"), {
  columns: [
    ["Road type", formatRoadType, "wrapped"],
    ["Links", (type) => formatNumber(type.links)],
    ["Length", (type) => formatDistance(type.length_m)],
    ["POIs near a link", (type) => formatNumber(type.places)],
  ],
  onSelect: (type) =>
    setUrlState({ kind: String(type.kind) === getUrlState().kind ? null : type.kind }),
  pageSize: 20,
  printsAllRows: true,
});

function renderPage({ kind: selectedId }) {
  const visibleTypes = roadTypes.filter((type) => +(selectedId ?? type.kind) === type.kind);
  typeTable.highlightRow(selectedId ? visibleTypes[0] : null);
  const layers = visibleTypes.map((type) => ({
    label: (selectedId || type.kind < PALETTE.length) && formatRoadType(type),
    colour: getPaletteColour(type.kind),
    width: 3,
    rows: linksByType.get(type.kind) ?? [],
    onSelect: (link) => {
      mapView.highlightShape(link.shape, formatStreet(link), [`Road type ${formatRoadType(type)}`]);
      typeTable.highlightRow(type);
    },
  }));
  mapView.drawLayers(layers.reverse());
}

typeTable.setRows(roadTypes);
watchUrlState(renderPage);
mapView.fitShapes((links.length ? links : tables.roads).map((row) => row.shape));
