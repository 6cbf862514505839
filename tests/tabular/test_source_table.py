import json
from pathlib import Path

import pyarrow as pa

from drivescape.tabular.facts import Fact
from drivescape.tabular.source_table import FileChunk, SourceTable


def make_chunk_table(facts=()):
    chunk = FileChunk(Path("a.csv"), start=0, end=1, rows_before=0, is_last=True, facts=set(facts))
    return SourceTable("a.csv", pa.table({}), chunk=chunk)


def test_resolve_fact_records_result_per_column():
    source_table = make_chunk_table()
    assert source_table.resolve_fact(Fact.HAS_VALUES, True, column="a")
    assert not source_table.resolve_fact(Fact.HAS_VALUES, False, column="b")
    assert source_table.chunk.facts == {Fact.HAS_VALUES.to_key("a")}
    assert source_table.chunk.assumed_false == {Fact.HAS_VALUES.to_key("b")}


def test_resolve_fact_uses_other_chunk_after_json_round_trip():
    first = make_chunk_table()
    first.resolve_fact(Fact.HAS_DECIMAL_COMMAS, True, column="Länge, 'm'")
    second = make_chunk_table(json.loads(json.dumps(sorted(first.chunk.facts))))
    assert second.resolve_fact(Fact.HAS_DECIMAL_COMMAS, False, column="Länge, 'm'")
    assert not second.chunk.assumed_false


def test_resolve_variant_prefers_variant_from_other_chunk():
    units = ["m/s", "km/h"]
    first = make_chunk_table()
    assert first.resolve_variant(Fact.HAS_SPEED_UNIT, units, lambda: "km/h") == "km/h"
    second = make_chunk_table(first.chunk.facts)
    assert second.resolve_variant(Fact.HAS_SPEED_UNIT, units, lambda: "m/s") == "km/h"
