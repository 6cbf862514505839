# A stage depends on the packages that it imports and on the pinned libraries. A test checks this.
# An output that contains data from `drives.folder` or `pois.places` is never pushed.
vars:
  - code:
      - &pins constraints.txt
      - &cli pipeline/drivescape/cli
      - &report pipeline/drivescape/report
      - &batch pipeline/drivescape/batch
      - &drivers pipeline/drivescape/drivers
      - &traffic pipeline/drivescape/traffic
      - &trips pipeline/drivescape/trips
      - &spans pipeline/drivescape/spans
      - &motion pipeline/drivescape/motion
      - &lights pipeline/drivescape/lights
      - &sdl pipeline/drivescape/sdl
      - &zones pipeline/drivescape/zones
      - &simulation pipeline/drivescape/simulation
      - &matching pipeline/drivescape/matching
      - &horizon pipeline/drivescape/horizon
      - &roads pipeline/drivescape/roads
      - &traces pipeline/drivescape/traces
      - &tabular pipeline/drivescape/tabular
      - &storage pipeline/drivescape/storage
      - &core pipeline/drivescape/core

stages:
  source_inputs:
    desc: Link the mirror's files, the vehicle profile and sidecars. Make Git ignore the user's POIs and images.
    cmd: drivescape inputs sources --params params.yaml --out data/inputs
    params: [regions, extract, map, pois, lights]
    always_changed: false
    outs:
      - data/inputs/extract: {cache: false}
      - data/inputs/map: {cache: false}
      - data/inputs/lights: {cache: false}
    deps: [*pins, *cli, *lights, *roads, *tabular, *storage, *core]

  extract:
    foreach: ${regions}
    do:
      desc: Fetch the region's OpenStreetMap file.
      cmd: drivescape extract "${item}" --params params.yaml --out "data/extract/${item}"
      params: [extract]
      outs:
        - data/extract/${item}: {persist: true, cache: false}
      deps: [data/inputs/extract, *pins, *cli, *roads, *storage, *core]

  map:
    foreach: ${regions}
    do:
      desc: Build the link-node graph, and assign each POI its access link.
      cmd: drivescape build "data/extract/${item}" --params params.yaml --out "data/map/${item}"
      params: [map, pois]
      outs:
        - data/map/${item}: {push: false}
      deps: ["data/extract/${item}", "${map.speed_limits}", "${pois.taxonomy}", "${pois.places}", data/inputs/map,
             *pins, *cli, *roads, *traces, *tabular, *storage, *core]

  roads:
    foreach: ${regions}
    do:
      desc: Store the graph without POIs, for the stages that do not depend on POIs.
      cmd: drivescape build "data/map/${item}" --no-pois --out "data/roads/${item}"
      outs:
        - data/roads/${item}
      deps: ["data/map/${item}", *pins, *cli, *roads, *storage, *core]

  samples:
    foreach: ${regions}
    do:
      desc: Match the labelled road sections to the roads.
      cmd: >-
        drivescape samples "${samples.folder}" --region "${item}" --map "data/roads/${item}"
        --params params.yaml --out "data/samples/${item}"
      params: [match, samples]
      outs:
        - data/samples/${item}
      deps: ["${samples.folder}", "data/roads/${item}",
             *pins, *cli, *zones, *matching, *roads, *traces, *tabular, *storage, *core]

  vicinity:
    foreach: ${regions}
    do:
      desc: Trim or extend each road section and collect its POIs.
      cmd: >-
        drivescape vicinity "data/samples/${item}" --map "data/map/${item}"
        --params params.yaml --out "data/vicinity/${item}"
      params: [vicinity]
      outs:
        - data/vicinity/${item}: {push: false}
      deps: ["data/samples/${item}", "data/map/${item}",
             *pins, *cli, *zones, *horizon, *roads, *storage, *core]

  features:
    desc: Split the samples and compute the POI beliefs.
    cmd: drivescape features data/vicinity --params params.yaml --out data/features
    params: [regions, features]
    outs:
      - data/features: {push: false}
    deps: [data/vicinity,
           *pins, *cli, *zones, *matching, *roads, *traces, *tabular, *storage, *core]

  train:
    desc: Search the hyperparameters and fit the engines.
    cmd: drivescape train data/features --params params.yaml --out data/models
    params: [train]
    outs:
      - data/models
    deps: [data/features,
           *pins, *cli, *zones, *matching, *roads, *traces, *tabular, *storage, *core]

  evaluate:
    desc: Score the engines on the test split and write the report.
    cmd: >-
      drivescape evaluate data/features --models data/models --maps data/map
      --params params.yaml --out data/reports
    params: [evaluate]
    metrics:
      - data/reports/metrics.json: {cache: false}
    outs:
      - data/reports/index.html: {cache: false}
      - data/reports/timings.json: {cache: false}
      - data/reports/plots: {cache: false}
      - data/reports/predictions.parquet
      - data/reports/scores.parquet
    deps: [data/features, data/models, data/map,
           *pins, *cli, *report, *zones, *matching, *roads, *traces, *tabular, *storage, *core]

  fit:
    desc: Add your own labels to the pretrained zone model.
    cmd: >-
      drivescape fit "${samples.folder}" --maps data/map --params params.yaml --out data/zone_model
    params: [regions, extract, match, samples]
    outs:
      - data/zone_model: {persist: true}  # so that a failed fit leaves the earlier model
    deps: ["${samples.folder}", data/map,
           *pins, *cli, *zones, *matching, *roads, *traces, *tabular, *storage, *core]

  zones:
    foreach: ${regions}
    do:
      desc: Classify every road segment.
      cmd: >-
        drivescape zones --map "data/map/${item}" --model "${zones.model}"
        --out "data/zones/${item}/zones.parquet" --report
      outs:
        - data/zones/${item}: {push: false}
      deps: ["data/map/${item}", "${zones.model}",
             *pins, *cli, *report, *zones, *roads, *traces, *tabular, *storage, *core]

  kinds:
    foreach: ${kinds_regions}
    do:
      desc: Cluster the roads by their POIs, without labels.
      cmd: drivescape kinds --map "data/map/${item}" --params params.yaml --out "data/kinds/${item}"
      params: [kinds]
      outs:
        - data/kinds/${item}: {push: false}
      deps: ["data/map/${item}", *pins, *cli, *report, *sdl, *roads, *storage, *core]

  simulate:
    desc: Simulate a fleet in the first region.
    cmd: drivescape simulate --map "data/roads/${regions[0]}" --params params.yaml --out data/simulated
    params: [simulate]
    # The directory is the default `drives.folder`, so DVC must delete nothing in it.
    outs:
      - data/simulated/traces.parquet: {cache: false, persist: true}
      - data/simulated/simulation.truth: {cache: false, persist: true}
    deps: ["data/roads/${regions[0]}", *pins, *cli, *simulation, *roads, *storage, *core]

  drive_inputs:
    desc: Link the sidecars of logs and geofences. Make Git ignore the logs, and check that they are not mixed with simulated ones.
    cmd: drivescape inputs drives --params params.yaml --out data/inputs
    params: [annotate, drives]
    always_changed: false
    outs:
      - data/inputs/drives: {cache: false}
    deps: ["${drives.folder}", *pins, *cli, *trips, *simulation, *traces, *tabular, *storage, *core]

  annotate:
    desc: Find the trips, stops, visits and passages of the drives, in the first region.
    cmd: >-
      drivescape annotate "${drives.folder}" --map "data/map/${regions[0]}"
      --params params.yaml --cache data/cache/annotate --out data/annotated
    params: [annotate, drives, match, zones]
    outs:
      - data/annotated: {cache: false, persist: true}
    deps: ["${drives.folder}", "data/map/${regions[0]}", "${zones.model}", "${annotate.geofences}", data/inputs/drives,
           *pins, *cli, *report, *batch, *trips, *spans, *motion, *zones, *matching, *roads, *traces, *tabular, *storage, *core]

  summarise:
    desc: Aggregate vehicle days, coverage and road speeds.
    cmd: >-
      drivescape summarise data/annotated --map "data/map/${regions[0]}"
      --params params.yaml --cache data/cache/summarise --out data/summary
    params: [summarise]
    outs:
      - data/summary: {push: false}
    deps: [data/annotated, "data/map/${regions[0]}",
           *pins, *cli, *report, *batch, *traffic, *trips, *spans, *matching, *roads, *traces, *tabular, *storage, *core]

  drivers:
    desc: Find each driver's risk, events and speeding, and risky areas.
    cmd: >-
      drivescape drivers "${drives.folder}" --map "data/map/${regions[0]}"
      --params params.yaml --out data/drivers
    params: [drivers, drives, match, zones]
    outs:
      - data/drivers: {push: false}
    deps: ["${drives.folder}", "data/map/${regions[0]}", "${zones.model}", data/inputs/drives,
           *pins, *cli, *report, *batch, *drivers, *trips, *spans, *motion, *zones, *matching, *roads, *traces, *tabular, *storage, *core]

  lights_train:
    foreach: ${lights.datasets}
    do:
      desc: Train a traffic-light recogniser.
      cmd: drivescape lights train "${item.train}" --out data/lights/${key}/model
      outs:
        - data/lights/${key}/model
      deps: ["${item.train}", data/inputs/lights, *pins, *cli, *lights, *sdl, *tabular, *storage, *core]

  lights_evaluate:
    foreach: ${lights.datasets}
    do:
      desc: Score the recogniser on held-out images.
      cmd: >-
        drivescape lights evaluate "${item.test}" --model data/lights/${key}/model
        --params params.yaml --out data/lights/${key}
      params: [lights]
      metrics:
        - data/lights/${key}/metrics.json: {cache: false}
      deps: ["${item.test}", "data/lights/${key}/model",
             *pins, *cli, *lights, *sdl, *tabular, *storage, *core]

plots:
  - Macro F1 by engine:
      template: bar_horizontal_sorted
      x: macro_f1
      y: {data/reports/plots/engines.csv: engine}
  - RBF SVM search:
      template: pipeline/drivescape/report/templates/dvc_heat_map.json
      x: log10_gamma
      y: {data/reports/plots/svm_search.csv: log10_c}
  - MLP width search:
      template: pipeline/drivescape/report/templates/dvc_heat_map.json
      x: first_width
      y: {data/reports/plots/mlp_search.csv: second_width}
