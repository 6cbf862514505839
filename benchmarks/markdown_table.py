"""Output of a benchmark's results as a Markdown table."""

from collections.abc import Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Print `header` and `rows` as a Markdown table."""
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
