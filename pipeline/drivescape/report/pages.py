"""Rendering of a template, its script and its tables into one self-contained HTML file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pyarrow as pa
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from drivescape.report.payload import encode_payload
from drivescape.storage.files import write_text

_PACKAGE_DIRECTORY = Path(__file__).parent
# Concatenated in this order, before the page's script, into one JavaScript module.
_SHARED_SCRIPTS = (
    "payload", "arrays", "url_state", "dom", "colours", "formatting", "geometry", "map_view",
    "data_table", "timeline",
)  # fmt: skip
_JINJA_ENVIRONMENT = Environment(
    loader=FileSystemLoader(_PACKAGE_DIRECTORY / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True, repr=False)
class Page:
    """A self-contained HTML document, as returned by `show`. A notebook displays it inline.

    Parameters
    ----------
    html : str
        The text of the document.

    Attributes
    ----------
    html : str
        The text of the document, with its data, scripts and styles embedded.
    """

    html: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to an HTML file.

        Parameters
        ----------
        path : path-like
            The file to write, in UTF-8. An existing file is replaced.
        """
        write_text(Path(path), self.html)

    def __repr__(self) -> str:
        return f"<Page {len(self.html):,} characters of HTML>"

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 760px; border: 0"
        return f'<iframe title="Drivescape" style="{style}" srcdoc="{escape(self.html)}"></iframe>'


def render_page(
    page_name: str,
    tables: Mapping[str, pa.Table],
    config: Mapping[str, Any] | None = None,
    **template_variables: Any,
) -> Page:
    """Render the template and the script called `page_name`.

    The script receives `tables` and `config`. The template receives `template_variables`, which
    it escapes.
    """
    leaflet_directory = _find_leaflet_directory()
    script_paths = (
        _PACKAGE_DIRECTORY / "scripts" / f"{name}.js" for name in (*_SHARED_SCRIPTS, page_name)
    )
    html = _JINJA_ENVIRONMENT.get_template(f"{page_name}.html").render(
        template_variables,
        leaflet_style=_read_asset(leaflet_directory / "leaflet.css"),
        leaflet_script=_read_asset(leaflet_directory / "leaflet.js"),
        script=Markup("\n").join(map(_read_asset, script_paths)),
        payload=Markup(encode_payload(tables, config or {})),
    )
    return Page(html)


def list_truncations(row_counts: Mapping[str, tuple[int, int]]) -> list[str]:
    """Return text such as "100 of 2,500 fixes" for each table that a page includes only in part.

    `row_counts` maps a table's description to its included and total numbers of rows.
    """
    return [
        f"{included_count:,} of {total_count:,} {description}"
        for description, (included_count, total_count) in row_counts.items()
        if included_count < total_count
    ]


def _format_identifier(identifier: str) -> str:
    """Return `identifier` with spaces for underscores and a capital first letter."""
    text = identifier.replace("_", " ")
    return text[:1].upper() + text[1:]


_JINJA_ENVIRONMENT.filters["format_identifier"] = _format_identifier


def _find_leaflet_directory() -> Path:
    spec = find_spec("xstatic.pkg.leaflet")
    assert spec
    return Path(spec.origin or "").with_name("data")


def _read_asset(path: Path) -> Markup:
    """Return a script or style sheet as trusted markup, without its source map reference."""
    return Markup(path.read_text("utf-8").partition("//# sourceMappingURL")[0])
