"""An input table with source locations, and the parsing of its column names and cells."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Floats, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.tabular.accounting import RecordCounts, log_exclusions, log_warnings
from drivescape.tabular.facts import Fact, FactKey

# If any chunk has this key in `FileChunk.facts`, the file must be read again without chunking.
NEEDS_WHOLE_FILE = Fact.NEEDS_WHOLE_FILE.to_key()

MAX_COLUMNS = 2000
# The number of leading rows that a fast check examines before the full column.
SAMPLE_ROW_COUNT = 64

type Cells = pa.Array | pa.ChunkedArray

_NULL_TOKENS = ["", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"]
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
# In 1,234 and 1.234, the separator may be either a decimal or a thousands separator.
_AMBIGUOUS_COMMA = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_AMBIGUOUS_POINT = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
# Patterns of numbers with an unambiguous thousands separator, each with that separator.
_GROUPED_NUMBERS = (
    (r"^[-+]?\d{1,3}(,\d{3})+(\.\d+|,\d{3})$", ","),
    (r"^[-+]?\d{1,3}(\.\d{3})+,\d+$", r"\."),
    (r"^[-+]?\d{1,3}([ ']\d{3})+([.,]\d+)?$", "[ ']"),
)
# A long number that a spreadsheet has rounded, such as 1.37264E+18.
_ROUNDED_NUMBER = r"^\d[.,]\d{1,5}E\+\d\d$"
_MAX_EXACT_FLOAT = 2**53
_BRACKETED_TEXT = re.compile(r"[(\[].*?[)\]]")


@dataclass
class FileChunk:
    """A range of a file that one worker reads, with the file-level facts used to parse it.

    Parsing a cell may depend on any other row: a single 13/02 shows that 01/02 is in February.
    A chunk must be read again if it assumed a fact to be false that another chunk finds true.
    """

    file: Path
    start: int  # a byte offset in text, or a row group index in Parquet
    end: int  # exclusive, in the same unit as `start`
    rows_before: int
    is_last: bool
    facts: set[FactKey] = field(default_factory=set)  # true in this chunk or in another
    assumed_false: set[FactKey] = field(default_factory=set)  # queried and assumed to be false
    # The distinct (id, driver or vehicle) pairs behind each `Fact.HAS_SHARED_IDS` key. That fact
    # may be true only of the union of the chunks.
    identities: dict[FactKey, pa.Table] = field(default_factory=dict)

    def resolve_fact(self, key: FactKey, is_observed: bool) -> bool:
        """Record and return whether the fact `key` is observed here or known from another chunk."""
        is_true = is_observed or key in self.facts
        (self.facts if is_true else self.assumed_false).add(key)
        return is_true


def format_row_location(row: int) -> str:
    """Return the one-based location of `row`, for a source that has no line numbers."""
    return f"row {row + 1}"


@dataclass(frozen=True)
class SourceTable:
    """An input table that can report the source location of any cell in an error message."""

    source: str  # the name of the file or object, for messages
    table: pa.Table
    locate_row: Callable[[int], str] = format_row_location  # maps a row index to, say, "line 7"
    chunk: FileChunk | None = None  # set if `table` has only some of the file's rows
    # Messages about inferred formats and units. Derived tables append to the same list.
    warnings: list[str] = field(default_factory=list)
    # Shared by all tables of one file, including derived ones.
    counts: RecordCounts = field(default_factory=RecordCounts)
    _text_cache: dict[str, Cells] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def verify_and_log(self, row_count: int) -> None:
        """Verify `counts` against `row_count`, and log the file's warnings and exclusions."""
        exclusions = self.counts.verify_counts(self.source, row_count)
        log_warnings([(self.source, self.warnings)])
        log_exclusions([(self.source, exclusions)])

    def resolve_fact(
        self, fact: Fact, is_observed: object, *, column: str = "", variant: str = ""
    ) -> bool:
        """Return whether `fact` is true of any chunk of the file.

        `is_observed` is its truth value in this table. `column` and `variant` complete its key.
        """
        if self.chunk is None:
            return bool(is_observed)
        return self.chunk.resolve_fact(fact.to_key(column, variant), bool(is_observed))

    def resolve_variant(
        self,
        fact: Fact,
        variants: Iterable[str],
        infer_variant: Callable[[], str | None],
        *,
        column: str = "",
    ) -> str | None:
        """Return the first of `variants` for which `fact` is true of the file, or None.

        `infer_variant` examines this table, and is called only if no chunk has found a variant.
        """
        keys = {variant: fact.to_key(column, variant) for variant in variants}
        is_known = self.chunk and self.chunk.facts.intersection(keys.values())
        inferred = None if is_known else infer_variant()
        # Every variant is queried, so that the chunk records all of its assumptions.
        true_variants = [
            variant
            for variant in keys
            if self.resolve_fact(fact, variant == inferred, column=column, variant=variant)
        ]
        return next(iter(true_variants), None)

    def append_column(self, name: str, cells: Cells) -> Self:
        """Return a copy with `cells` as the last column, prefixing `name` with input_ if in use."""
        while name in self.table.column_names:
            name = f"input_{name}"
        if not self.table.num_columns:
            return replace(self, table=pa.table({name: cells}))
        return replace(self, table=self.table.append_column(name, cells))

    def has_values(self, column: str, cells: Cells) -> bool:
        """Return whether `column`, whose text is `cells`, has a non-null cell in any chunk."""
        return self.resolve_fact(Fact.HAS_VALUES, cells.null_count < len(cells), column=column)

    def take_rows(self, rows: Ints) -> Self:
        """Return the rows at the indices `rows`, which may repeat, with their source locations."""
        return replace(
            self,
            table=self.table.take(rows),
            locate_row=lambda row: self.locate_row(int(rows[row])),
        )

    def make_cell_error(self, row: int, column: str, problem: str) -> DrivescapeError:
        """Return an error that gives a cell's location and value, followed by `problem`."""
        value = self.table[column][row].as_py()
        subject = "an empty cell" if value is None else f"'{' '.join(str(value)[:60].split())}'"
        return DrivescapeError(
            f"{self.source}, {self.locate_row(row)}, column '{column}': {subject} {problem}"
        )

    def check_cells(self, is_invalid: Any, column: str, problem: str) -> None:
        """Raise `make_cell_error` for the first row at which the mask `is_invalid` is true."""
        is_arrow = isinstance(is_invalid, pa.Array | pa.ChunkedArray)
        if (row := pc.index(is_invalid if is_arrow else pa.array(is_invalid), True).as_py()) >= 0:
            raise self.make_cell_error(row, column, problem)

    def find_column(self, requested_name: str) -> str:
        """Return the column that matches `requested_name`, ignoring case, punctuation and units."""
        names = self.table.column_names
        if requested_name in names:
            return requested_name
        matches = [name for name in names if is_matching_column(name, requested_name)]
        if len(matches) != 1:
            raise DrivescapeError(
                f"{self.source} has no column '{requested_name}'. "
                f"Its columns are: {', '.join(names)}."
            )
        return matches[0]

    def parse_text(self, column: str) -> Cells:
        """Return `column` as trimmed strings, with null for empty cells. The result is cached."""
        if column not in self._text_cache:
            self._text_cache[column] = self._convert_to_text(column)
        return self._text_cache[column]

    def _convert_to_text(self, column: str) -> Cells:
        cells = self.table[column]
        if pa.types.is_floating(cells.type) and pc.all(pc.equal(pc.floor(cells), cells)).as_py():
            # A missing value turns integers into floats, which must not be formatted as 1e+10.
            cells = _format_integral_floats(cells)
        try:
            cells = pc.utf8_trim_whitespace(pc.cast(cells, pa.string()))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise DrivescapeError(
                f"{self.source}: the column '{column}' must be text or numbers, got {cells.type}."
            ) from error
        return mask_cells(cells, pc.equal(cells, ""))

    def parse_values(self, column: str) -> Cells:
        """Return `parse_text(column)`, with null also for missing-value tokens such as NA."""
        cells = self.parse_text(column)
        is_null_token = pc.is_in(pc.ascii_lower(cells), pa.array(_NULL_TOKENS, pa.string()))
        return mask_cells(cells, is_null_token)

    def parse_ids(self, column: str) -> Cells:
        """Return `column` as strings, which preserves leading zeros, and check for lost digits."""
        cells = self.parse_text(column)
        self.check_rounded_numbers(pc.unique(cells), column)
        raw_cells = self.table[column]
        if (
            raw_cells.type == pa.float64()
            and (pc.max(pc.abs(raw_cells)).as_py() or 0) > _MAX_EXACT_FLOAT
        ):
            self.warnings.append(
                f"'{column}' has floating-point ids above 2**53, so distinct ids may have been "
                "rounded to the same value. Export the column as text."
            )
        return cells

    def check_rounded_numbers(self, sample: Cells, column: str) -> None:
        """Raise if a spreadsheet has rounded long numbers in `column`.

        The full column is examined only if `sample`, a subset of its text, has an exponent.
        """
        if pc.any(pc.match_substring(sample, "E+")).as_py():
            self.check_cells(
                pc.match_substring_regex(self.parse_text(column), _ROUNDED_NUMBER),
                column,
                "has lost digits to spreadsheet rounding. Export the column again as text.",
            )

    def parse_numbers(self, column: str, *, below_1000: bool = False) -> Floats:
        """Return `column` as floats, with NaN for missing values. Decimal commas are accepted.

        `below_1000` declares that values have no thousands separator, so that 1,234 means 1.234.
        """
        if (numbers := cast_to_floats(self.table[column])) is not None:
            return numbers
        cells = self.parse_values(column)
        if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
            cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\N{MINUS SIGN}", "-")
        if not below_1000:
            cells = _remove_thousands_separators(cells)
            self._check_ambiguous_separators(cells, column)
        cells = pc.replace_substring(cells, ",", ".")
        if (numbers := cast_to_floats(cells)) is None:
            row = pc.index(pc.match_substring_regex(cells, _NUMBER), False).as_py()
            raise self.make_cell_error(
                row, column, "is not a number. Remove any unit or thousands separator."
            )
        return numbers

    def _check_ambiguous_separators(self, cells: Cells, column: str) -> None:
        """Raise if a separator in `cells`, the text of `column`, may be decimal or thousands."""
        has_comma = pc.match_substring(cells, ",")
        has_decimal_comma = not has_comma.equals(pc.match_substring_regex(cells, _AMBIGUOUS_COMMA))
        if not self.resolve_fact(Fact.HAS_DECIMAL_COMMAS, has_decimal_comma, column=column):
            self.check_cells(
                has_comma,
                column,
                "may have a decimal comma or a thousands separator. "
                "Write the column with decimal points and no thousands separators.",
            )
        if pc.any(has_comma).as_py():
            self.check_cells(
                pc.match_substring_regex(cells, _AMBIGUOUS_POINT),
                column,
                "may have a thousands separator, since other cells have a decimal comma. "
                "Remove the separator.",
            )


def _remove_thousands_separators(cells: Cells) -> Cells:
    """Remove the thousands separators from those `cells` in which they are unambiguous."""
    for pattern, separator in _GROUPED_NUMBERS:
        ungrouped = pc.replace_substring_regex(cells, separator, "")
        cells = pc.if_else(pc.match_substring_regex(cells, pattern), ungrouped, cells)
    return cells


def _format_integral_floats(cells: Cells) -> Cells:
    """Return integral floats as decimal digits, including those outside the range of int64."""
    if (pc.max(pc.abs(cells)).as_py() or 0) < 2**63:
        return pc.cast(cells, pa.int64(), safe=False).cast(pa.string())
    unique_values = pc.unique(cells).drop_null()
    digits = pa.array([f"{value:.0f}" for value in unique_values.to_pylist()], pa.string())
    return pc.take(digits, pc.index_in(cells, unique_values))


def cast_to_floats(cells: Cells) -> Floats | None:
    """Return `cells` cast to float64, with NaN for null, or None if Arrow cannot cast them."""
    try:
        # A failing cast is slow and still visits every cell, so a sample is cast first.
        pc.cast(cells[:SAMPLE_ROW_COUNT], pa.float64(), safe=False)
        return pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None


def is_text(cells: Cells) -> bool:
    """Return whether `cells` has one of Arrow's string types."""
    return cells.type in (pa.string(), pa.large_string(), pa.string_view())


def mask_cells(cells: Cells, mask: Cells) -> Cells:
    """Return `cells` with null where `mask` is true."""
    return pc.if_else(mask, None, cells) if pc.any(mask).as_py() else cells


@lru_cache(maxsize=1 << 12)
def normalise_column_name(name: str) -> str:
    """Return `name` case-folded and without spaces or punctuation: `Trace ID` gives `traceid`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def remove_bracketed_text(name: str) -> str:
    """Return the column name `name` without text in parentheses or brackets, such as a unit."""
    return _BRACKETED_TEXT.sub("", name)


def list_column_name_keys(name: str) -> tuple[str, str]:
    """Return the normalised column name with and without its bracketed text, such as a unit."""
    return normalise_column_name(name), normalise_column_name(remove_bracketed_text(name))


def is_matching_column(name: str, requested_name: str) -> bool:
    """Return whether `name` equals `requested_name`, ignoring case, punctuation and its unit."""
    return normalise_column_name(requested_name) in list_column_name_keys(name)


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return unique `names`: an empty one becomes `column_<n>`, and a repeat gets a number."""
    unique_names: dict[str, None] = {}
    repeat_counts: Counter[str] = Counter()
    for column_number, raw_name in enumerate(names, 1):
        name = stem = " ".join(raw_name.split()) or f"column_{column_number}"
        while name in unique_names:
            repeat_counts[stem] += 1
            name = f"{stem} ({repeat_counts[stem] + 1})"
        unique_names[name] = None
    return list(unique_names)
