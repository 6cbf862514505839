"""File-level facts that determine how a cell is parsed, on which all chunks must agree."""

from enum import Enum, auto

# A `Fact` with its column and variant. It is a string so that it can be sorted and stored as JSON.
type FactKey = str


class Fact(Enum):
    """A property that is true of a file if it is true of any chunk.

    A property that must be true of every chunk is listed as its negation.
    """

    # A row's value depends on earlier rows, so the file cannot be read in chunks.
    NEEDS_WHOLE_FILE = auto()

    HAS_VALUES = auto()
    HAS_DECIMAL_COMMAS = auto()
    HAS_NON_NUMBERS = auto()
    HAS_OTHER_TYPE = auto()  # the variant is the Arrow type that some cell does not match
    IS_NOT_ROW_INDEX = auto()

    HAS_VEHICLE_NAMES = auto()
    GROUPS_FIXES = auto()  # the id column is not a per-fix counter
    HAS_REPEATED_IDS = auto()
    HAS_SHARED_IDS = auto()  # the variant is the driver or vehicle column
    HAS_MISSING_DRIVER = auto()
    HAS_MISSING_TRACE_ID = auto()

    HAS_VALID_POSITIONS = auto()
    HAS_PROJECTED_POSITIONS = auto()
    HAS_E7_POSITIONS = auto()

    MAY_BE_TIME = auto()  # the column is not purely alphabetic
    HAS_TIMES = auto()
    HAS_DATED_TIMES = auto()
    IS_NOT_SERIAL_DATE = auto()
    HAS_UNDOTTED_DATE = auto()
    HAS_DATE_FORMAT_MISMATCH = auto()  # the variant is the list of formats

    HAS_SPEED_UNIT = auto()  # the variant is the unit
    HAS_SIGNED_HEADINGS = auto()
    HAS_NON_FLAGS = auto()
    HAS_INFORMATIVE_FLAGS = auto()

    HAS_NON_SIGNALS = auto()  # the variant is the role that some cell does not fit
    HAS_SIGNAL_VALUE = auto()  # the variant is the value, or its type
    HAS_MOVEMENT = auto()
    HAS_NUMBER_PATTERN = auto()  # the variant is the pattern that some cell matches
    HAS_UNIT_IN_CELLS = auto()  # the variant is the unit
    HAS_ODOMETER_UNIT = auto()  # the variant is the notation and the unit
    HAS_GROWING_READINGS = auto()
    HAS_NON_GROWING_READINGS = auto()
    IS_TRIP_COUNTER = auto()

    def to_key(self, column: str = "", variant: str = "") -> FactKey:
        """Return the key of this fact for `column` and `variant`, which are empty if unused."""
        return repr((self.name, column, variant))
