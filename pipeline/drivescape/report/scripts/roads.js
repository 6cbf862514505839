// The page of a map: its links, coloured by road class.

// In the order of ROAD_STYLES.
const ROAD_LEGEND = [
  { label: "Service road", colour: GREY },
  { label: "Street", colour: "#5a6675" },
  { label: "Secondary road", colour: BLUE },
  { label: "Main road", colour: ORANGE },
];
const mapView = new MapView(getElement("map-view"), tables.roads);

function selectRoad(road) {
  mapView.highlightShape(road.shape, formatStreet(road), [
    `${formatIdentifier(road.road_class)}, ${formatDistance(computeLengthM(road.shape))}`,
  ]);
}

mapView.drawLayers(
  ROAD_STYLES.map(({ classPattern, width }, index) => ({
    ...ROAD_LEGEND[index],
    width,
    rows: tables.roads.filter((road) => classPattern.test(road.road_class)),
    onSelect: selectRoad,
  })),
);
mapView.fitShapes(tables.roads.map((road) => road.shape));
