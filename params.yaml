# Each section configures the stage of the same name. A change reruns only the affected stages.

regions: [helsinki]  # names from docs/regions.md; several regions are pooled for training

extract:
  mirror: null  # a directory to search for OSM extracts before downloading
  catalogue: {}  # custom regions, as name: {path: ...} or name: {url: ..., sha256: ...}

map:
  profile: car  # or truck, bus, a YAML file, or custom dimensions: {like: truck, height_m: 3.6, weight_t: 12}
  speed_limits: data/speed_limits.yaml  # custom default limits, which override the built-in ones
  keep_tags: []  # OSM keys to keep as columns of the links table

pois:
  taxonomy: pipeline/drivescape/roads/pois/taxonomy.yaml
  places: data/places  # custom POIs: a file, or a directory of files
  min_confidence: 0.6  # a custom POI with a lower `confidence` is dropped
  use_addresses: true
  address_radius_m: 150  # search radius for the street in a POI's address
  remote_beyond_m: 250  # a POI farther than this from every road is excluded from vicinities

match:
  matcher: hmm  # or leuven
  noise_m: null  # position error per axis; null estimates it per trace
  max_gap_s: 1800

samples:
  folder: data/labels  # contains <region>.csv, .geojson or .gpkg, and any label files for custom zones
  label_columns: null  # null uses every boolean column

vicinity:
  min_length_m: 200  # a shorter matched section is extended along the most probable path
  max_length_m: 250  # a longer section is trimmed at both ends
  class_change_deg: 25  # a change of one road class costs as much as this turn angle

features:
  split: stratified  # or blocks, or regions with test_regions
  test_share: 0.3306  # 80 of 242, as in the paper
  block_size_m: 500
  test_regions: []
  seed: 0

train:
  engines: [fis-triangular, fis-trapezoidal, fis-gaussian, fis-combined-gaussian, fis-bell,
            svm-linear, svm-polynomial, svm-rbf, svm-sigmoid, mlp-independent, mlp-unified,
            context]
  seed: 0
  folds: 3
  # docs/environment-inference.md lists the other settings of each engine family.
  fuzzy: {max_rules: 30, population: 24, rule_generations: 50, tuning_generations: 500}
  svm:
    c_exponents: [-1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
    gamma_exponents: [-8, -7, -6, -5, -4, -3, -2, -1]
  mlp:
    widths: [3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25]
    search_epochs: 1000
    epochs: 1500
    learning_rate: 0.0005

evaluate:
  max_links_per_map: 30000

zones:
  model: pipeline/drivescape/zones/pretrained  # or data/zone_model, which adds your labels

# The `kinds` stage uses a patented method (docs/clustering.md), so it runs only for these regions.
kinds_regions: []  # any of `regions`, such as [helsinki]

kinds:
  radius_m: 150
  min_places: 1.5
  themes: 6

simulate:
  drivers: 24
  days: 6
  seed: 0

drives:  # for annotate and drivers
  folder: data/simulated  # or a directory of your own logs, such as `logs`, optionally with scores.csv
  # Reading options, for what cannot be detected from the files. See docs/traces.md.
  columns: {}  # such as {lat: Breite, vehicle_id: Kennzeichen}
  header: null
  speed_unit: null
  time_unit: null
  time_zone: null
  time_format: null
  day_first: null
  date: null
  crs: null
  dbc: null  # such as [databases/gnss.dbc]

annotate:
  geofences: pipeline/drivescape/trips/geofences.yaml  # or a GIS file, a table or a directory of them
  geofence_radius_m: null  # radius of point geofences that specify none
  min_stop_s: 180
  split_by: null  # a column whose changes also end trips, such as a taxi's fare flag
  passage_pad_s: 0
  passage_merge_s: 0

summarise:
  time_zone: null  # for days and hours; null uses the local time zone of each position

drivers:
  ptarl: {enabled: null}  # false disables the embeddings; null enables them when possible
  compare: false  # also evaluate the baselines and ablations
  seed: 0

lights:
  datasets: {}  # as name: {train: DIRECTORY, test: DIRECTORY}
  min_score: 0.5
  horizon: null
