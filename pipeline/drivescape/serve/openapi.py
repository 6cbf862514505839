"""Generation of the OpenAPI document from the server's request and response types."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from functools import cache, reduce
from http import HTTPStatus
from importlib.metadata import version
from operator import or_
from types import GenericAlias, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin

import msgspec
import numpy as np

from drivescape.serve.errors import ErrorResponse

_ERROR_DESCRIPTIONS = {
    400: "Invalid request",
    403: "Host or Origin not allowed",
    404: "Unknown vehicle",
    408: "Request timeout",
    413: "Request too large",
    501: "Option not implemented",
    503: "Too many vehicles or queued traces, or matching timed out",
}
_API_DESCRIPTION = """Valhalla's /trace_attributes, and live tracking.

Each message to the WebSocket at /stream is a Fix with the `id` of a vehicle. The server replies to
each in order, with a TrackerState or a Problem that has the same `id`."""
# Generated clients depend on the published schema names, so they do not follow the class names.
_SCHEMA_NAMES_BY_CLASS = {
    "ErrorResponse": "Problem",
    "FixRequest": "Fix",
    "HealthResponse": "Health",
    "RouteRequest": "Route",
    "ShapePoint": "Point",
    "TraceResponse": "TraceAnswer",
    "VehicleRequest": "NewVehicle",
    "VehicleResponse": "Admission",
}


class Operation(NamedTuple):
    """An HTTP method on a path. The docstring of `handler` is its OpenAPI summary."""

    operation_id: str
    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    request_type: Any = None
    response_type: Any = None
    status: HTTPStatus = HTTPStatus.OK  # of a successful response


def build_openapi_document(operations: Sequence[Operation]) -> dict[str, Any]:
    """Return the OpenAPI 3.1 document of `operations`."""
    body_types = {
        body_type: _to_serialised_type(body_type)
        for operation in operations
        for body_type in (operation.request_type, operation.response_type, ErrorResponse)
        if body_type
    }
    references, schemas = msgspec.json.schema_components(
        body_types.values(), ref_template="#/components/schemas/{name}"
    )
    content_by_type = {
        body_type: {"application/json": {"schema": reference}}
        for body_type, reference in zip(body_types, references, strict=True)
    }
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        path_item = paths.setdefault(operation.path, {})
        path_item[operation.method.lower()] = _describe_operation(operation, content_by_type)
    info = {
        "title": "Drivescape",
        "version": version("drivescape"),
        "description": _API_DESCRIPTION,
    }
    document = {
        "openapi": "3.1.0",
        "info": info,
        "paths": paths,
        "components": {"schemas": schemas},
    }
    return _rename_schemas(document)


def _describe_operation(operation: Operation, content_by_type: dict[Any, Any]) -> dict[str, Any]:
    """Return the OpenAPI Operation Object of `operation`."""
    success: dict[str, Any] = {"description": "Success"}
    if operation.response_type:
        success["content"] = content_by_type[operation.response_type]
    responses = {str(operation.status.value): success} | {
        str(status): {"description": description, "content": content_by_type[ErrorResponse]}
        for status, description in _ERROR_DESCRIPTIONS.items()
    }
    parameters: list[dict[str, Any]] = []
    entry = {
        "operationId": operation.operation_id,
        "summary": operation.handler.__doc__,
        "responses": responses,
        "parameters": parameters,
    }
    if "{id}" in operation.path:
        parameters.append(
            {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
        )
    if operation.request_type:
        content = content_by_type[operation.request_type]
        if operation.method == "GET":
            parameters.append({"name": "json", "in": "query", "required": True, "content": content})
        else:
            entry["requestBody"] = {"content": content}
    return entry


def _rename_schemas(node: Any) -> Any:
    """Return the JSON value `node` with published names in its schema keys, titles and `$ref`s."""
    if isinstance(node, dict):
        return {_rename_schemas(key): _rename_schemas(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_rename_schemas(item) for item in node]
    if isinstance(node, str):
        prefix, separator, name = node.rpartition("/")
        return prefix + separator + _SCHEMA_NAMES_BY_CLASS.get(name, name)
    return node


@cache
def _to_serialised_type(annotation: Any) -> Any:
    """Return `annotation` as `to_dict` serialises it: named tuples as objects, times as strings."""
    if hasattr(annotation, "_fields"):
        fields = [
            (name, _to_serialised_type(field_type))
            for name, field_type in annotation.__annotations__.items()
        ]
        namespace = {"__doc__": annotation.__doc__}
        return msgspec.defstruct(annotation.__name__, fields, namespace=namespace)
    arguments = [_to_serialised_type(item) for item in get_args(annotation) if item is not ...]
    if get_origin(annotation) in (Union, UnionType):
        return reduce(or_, arguments)
    if get_origin(annotation) in (list, tuple):
        return GenericAlias(list, arguments[0])
    replacements = {datetime: str, np.datetime64: str, frozenset[str]: list[str]}
    return replacements.get(annotation, annotation)
