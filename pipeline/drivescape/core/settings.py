"""Validated settings, and the reader of params.yaml and other YAML files."""

from pathlib import Path
from typing import Any, ClassVar, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from drivescape.core.errors import DrivescapeError
from drivescape.core.fingerprint import PACKAGE_DIRECTORY
from drivescape.core.text import transcode_to_utf8

_MAX_YAML_VALUES = 1_000_000
_MAX_NUMBER = 1e15


class StrictModel(BaseModel):
    """An immutable Pydantic model that rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _check_magnitude(cls, value: Any) -> Any:
        numbers = value if isinstance(value, list | tuple) else [value]
        if any(isinstance(number, int | float) and abs(number) > _MAX_NUMBER for number in numbers):
            raise ValueError(
                f"the number is too large: its magnitude must be at most {_MAX_NUMBER:g}"
            )
        return value


class Settings(StrictModel):
    """The settings under the key `section` of a parameter file."""

    section: ClassVar[str]

    @classmethod
    def load(cls, params: Path | None, /, **overrides: Any) -> Self:
        """Merge the defaults, the section in `params` and the `overrides` that are not None."""
        values = _read_section(params, cls.section) if params else {}
        values |= {name: value for name, value in overrides.items() if value is not None}
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise DrivescapeError(format_validation_error(error, cls.section)) from error

    @classmethod
    def load_if_present(cls, params: Path | None, /, **overrides: Any) -> Self:
        """Call `load`, but use the defaults if `params` does not have the section."""
        return cls.load(
            params if params and cls.section in read_yaml(params) else None, **overrides
        )


def format_validation_error(error: ValidationError, source: str) -> str:
    """Return one sentence for each invalid key in `error`, prefixed with `source`."""
    return " ".join(
        f"{'.'.join(map(str, (source, *detail['loc'])))}: "
        + (
            "there is no such setting."
            if detail["type"] == "extra_forbidden"
            else f"{detail['msg']}."
        )
        for detail in error.errors()
    )


def read_yaml(path: Path, *, may_be_empty: bool = False) -> dict[str, Any]:
    """Read a YAML file whose top level is a mapping."""
    try:
        # The C parser is ten times as fast, but deep nesting would crash it.
        is_built_in = yaml.__with_libyaml__ and path.resolve().is_relative_to(
            PACKAGE_DIRECTORY.resolve()
        )
        loader = (yaml.CSafeLoader if is_built_in else yaml.SafeLoader)(
            transcode_to_utf8(path.read_bytes())
        )
        _count_values(root := loader.get_single_node(), {})
        content = root and loader.construct_document(root)
    except RecursionError as error:
        raise DrivescapeError(f"Cannot read {path}: it is nested too deeply.") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DrivescapeError(f"Cannot read {path}{line}: {error.problem}.") from error
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise DrivescapeError(f"Cannot read {path}: {' '.join(str(error).split())}") from error
    if content is None and may_be_empty:
        return {}
    if not isinstance(content, dict):
        raise DrivescapeError(
            f"{path} must be a YAML mapping, with lines of the form 'name: value'."
        )
    return content


def _count_values(node: yaml.Node | None, counts: dict[int, int]) -> int:
    """Return the number of values under `node` with aliases expanded. `counts` is a memo.

    Raise on duplicate keys, which PyYAML accepts, and on exponential expansion of aliases.
    """
    if not isinstance(node, yaml.CollectionNode):
        return 1
    if id(node) not in counts:
        children = node.value
        if isinstance(node, yaml.MappingNode):
            names = set()
            for key, _ in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value in names and key.value != "<<":
                    raise yaml.MarkedYAMLError(
                        problem=f"'{key.value}' is given twice. Keep one",
                        problem_mark=key.start_mark,
                    )
                names.add(key.value if isinstance(key, yaml.ScalarNode) else None)
            children = [child for pair in node.value for child in pair]
        counts[id(node)] = 1 + sum(_count_values(child, counts) for child in children)
        if counts[id(node)] > _MAX_YAML_VALUES:
            raise ValueError(f"it expands to over {_MAX_YAML_VALUES:,} values.")
    return counts[id(node)]


def _read_section(params: Path, section: str) -> dict[str, Any]:
    content = read_yaml(params)
    if section not in content:
        raise DrivescapeError(f"{params} has no section '{section}'. Add it, or omit --params.")
    values = content[section] or {}
    if not isinstance(values, dict):
        raise DrivescapeError(
            f"{params}: '{section}' must be a YAML mapping, with lines of the form 'name: value'."
        )
    return values
