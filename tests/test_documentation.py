"""The manual's links, the generated API reference and the public API's docstrings."""

import dataclasses
import inspect
import re
import runpy

import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import drivescape
from manual import PAGES
from project import ROOT

GENERATOR = runpy.run_path(str(ROOT / "docs/generate_api.py"))
MEMBER_NAMES = {
    subject: member_names.split()
    for entries in GENERATOR["PUBLIC_API"].values()
    for subject, member_names in entries.items()
}
CALLABLES = {
    f"{subject.__module__}.{value.__qualname__}": value
    for subject, member_names in MEMBER_NAMES.items()
    for value in [subject, *(getattr(subject, name) for name in member_names)]
    if callable(value)
}
# The summary may start on the first line. Extended Summary, See Also and Examples are optional.
IGNORED_CODES = {"GL01", "ES01", "SA01", "EX01"}


@pytest.mark.parametrize("page", [*PAGES, "CONTRIBUTING.md", "CHANGELOG.md"])
def test_relative_links_and_anchors_exist(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text("utf-8"))
    for file, anchor in links:
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in anchors, file


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_cited_modules_exist(page):
    paths = re.findall(r"`(\w+/[\w/]+\.py)`", (ROOT / page).read_text("utf-8"))
    assert paths
    for path in paths:
        assert (ROOT / "pipeline/drivescape" / path).exists() or (ROOT / path).exists(), path


def test_api_reference_is_current():
    expected = GENERATOR["generate_reference"]()
    assert GENERATOR["API_PATH"].read_text("utf-8") == expected, "run: make docs"


def test_api_reference_covers_every_exported_name():
    assert set(drivescape.__all__) <= {subject.__name__ for subject in MEMBER_NAMES}


def list_fields(subject):
    if dataclasses.is_dataclass(subject):
        return [field.name for field in dataclasses.fields(subject)]
    return list(getattr(subject, "_fields", ()))


@pytest.mark.parametrize("name", CALLABLES)
def test_public_docstring_passes_numpydoc(name):
    subject = CALLABLES[name]
    errors = dict(validate(name)["errors"])
    docstring = NumpyDocString(inspect.getdoc(subject))
    # Users do not construct result types, so their fields are listed as attributes.
    if list_fields(subject) and not docstring["Parameters"]:
        errors.pop("PR01", None)
        documented = {name for field in docstring["Attributes"] for name in field.name.split(", ")}
        assert set(list_fields(subject)) <= documented
    assert {code: errors[code] for code in errors.keys() - IGNORED_CODES} == {}


@pytest.mark.parametrize("name", [name for name in CALLABLES if inspect.isroutine(CALLABLES[name])])
def test_public_function_has_no_variadic_keywords(name):
    assert not inspect.unwrap(CALLABLES[name]).__code__.co_flags & inspect.CO_VARKEYWORDS
