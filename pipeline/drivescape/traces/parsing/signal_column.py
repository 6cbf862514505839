"""A candidate column for the ignition, the odometer or the activity."""

from typing import NamedTuple

from drivescape.core.errors import DrivescapeError
from drivescape.tabular.source_table import Cells, SourceTable
from drivescape.traces.options import format_column_option


class SignalColumn(NamedTuple):
    """An input column that may have `role`."""

    name: str
    role: str
    requested_name: str | None = None  # as the user wrote it, or None if the column was detected
    is_ambiguous: bool = False  # whether `name`, such as `acc` or `mode`, has other meanings

    def reject_values(
        self, source_table: SourceTable, problem: str, is_invalid: Cells | None = None
    ) -> None:
        """Raise `problem` if the column was requested, or else warn unless its name is ambiguous.

        With the mask `is_invalid`, `problem` describes a cell. Otherwise it describes the column.
        """
        if self.requested_name:
            remedy = f"Select another column, or set {format_column_option(**{self.role: None})}."
            if is_invalid is None:
                raise DrivescapeError(f"{source_table.source}: '{self.name}' {problem}. {remedy}")
            # If the cell is in another chunk, that chunk raises the error.
            source_table.check_cells(is_invalid, self.name, f"{problem}. {remedy}")
        elif not self.is_ambiguous:
            subject = f"'{self.name}'" if is_invalid is None else f"'{self.name}' has a value that"
            source_table.warnings.append(
                f"{subject} {problem}, so the column is not used as the {self.role}."
            )
