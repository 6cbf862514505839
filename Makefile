PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

# DVC finds the `drivescape` command on the PATH.
export PATH := $(BIN):$(PATH)

.PHONY: repro install test lint schemas docs benchmarks

repro: install
	test -e .git || "$(BIN)/dvc" config --local core.no_scm true
	"$(BIN)/dvc" repro

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	"$(BIN)/pip" install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable ".[dev]"
	# The tests use its Valhalla client. It asks for an older pandas, but runs on ours.
	"$(BIN)/pip" install --quiet --constraint constraints.txt --no-deps mappymatch
	touch $@

test: install
	"$(BIN)/python" -m compileall -q pipeline
	"$(BIN)/pytest" --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache

schemas: install
	"$(BIN)/python" -m drivescape.storage.contracts.registry schemas

docs: install
	"$(BIN)/python" docs/generate_api.py

# docs/benchmarks.md says what SHARED and PEER_PYTHON hold.
SHARED ?= ../shared
WORK ?= build/benchmarks
OSM := $(SHARED)/data/osm
MAPS := $(OSM)/vancouver.osm.pbf $(OSM)/malta.osm.pbf
PEERS := --referee $(SHARED)/referee --python $(PEER_PYTHON) --work $(WORK)

benchmarks: install
	test -n "$(PEER_PYTHON)" || { echo "Set PEER_PYTHON to the Python that has the peers."; exit 2; }
	"$(BIN)/python" benchmarks/build.py $(OSM)/herrenberg-region.osm.pbf $(PEERS)
	"$(BIN)/python" benchmarks/commands.py $(OSM)/herrenberg-region.osm.pbf $(WORK)/herrenberg-region-26.osm.pbf \
		$(SHARED)/data/lights/lisa_day/dayClip6 --work $(WORK)
	"$(BIN)/python" benchmarks/fleet.py $(OSM)/vancouver.osm.pbf --work $(WORK)
	"$(BIN)/python" benchmarks/matching.py grid $(MAPS) $(PEERS) --seed 13
	"$(BIN)/python" benchmarks/matching.py calibration $(MAPS) $(PEERS) --seed 13
	"$(BIN)/python" benchmarks/matching.py real $(SHARED)/data/matching $(PEERS)
	"$(BIN)/python" benchmarks/raw_logs.py $(SHARED)/data/matching $(MAPS) $(PEERS) --seed 11
	"$(BIN)/python" benchmarks/stops.py $(MAPS) $(PEERS) --stop-python $(PEER_PYTHON) --seed 11
	"$(BIN)/python" benchmarks/modes.py $(SHARED)
	"$(BIN)/python" benchmarks/growing.py $(OSM)/porto.osm.pbf --work $(WORK) --vehicles 60
	"$(BIN)/python" benchmarks/tracking.py $(MAPS) $(PEERS) --seed 7
	"$(BIN)/python" benchmarks/serving.py $(OSM)/vancouver.osm.pbf $(PEERS) --seed 7
	"$(BIN)/python" benchmarks/clustering.py speed
