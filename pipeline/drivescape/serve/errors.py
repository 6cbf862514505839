"""The server's limits, and its error responses in Valhalla's format."""

from enum import IntEnum
from http import HTTPStatus

import msgspec
from pydantic import Field

from drivescape.core.settings import Settings

_MAX_MESSAGE_CHARACTERS = 500


class ErrorCode(IntEnum):
    """The values of `error_code`. Those below 900 are Valhalla's, and the others Drivescape's."""

    INVALID_JSON = 100
    METHOD_NOT_ALLOWED = 101
    UNKNOWN_PATH = 106
    NOT_IMPLEMENTED = 107
    MISSING_SHAPE = 114
    TOO_FEW_POINTS = 123
    MISSING_COSTING = 124
    UNKNOWN_COSTING = 125
    INVALID_SHAPE = 134
    INVALID_DURATIONS = 136
    MULTIMODAL_COSTING = 140
    TOO_MANY_POINTS = 153
    OPTION_OUT_OF_BOUNDS = 158
    MISSING_TIMESTAMPS = 159
    NO_EXACT_MATCH = 443
    NO_MATCH = 444
    INVALID_SHAPE_MATCH = 445
    TOO_LARGE = 900
    TIMEOUT = 901
    OVERLOADED = 902
    UNKNOWN_VEHICLE = 903
    INVALID_VALUE = 904
    FORBIDDEN = 905


class ServerLimits(Settings):
    """The size, count and time limits of one server."""

    section = "serve"

    max_body_bytes: int = Field(2_000_000, ge=1000)  # also limits a URL with its headers
    max_fixes: int = Field(16_000, ge=2)
    max_vehicles: int = Field(10_000, ge=0)
    idle_s: float = Field(600.0, gt=0)
    timeout_s: float = Field(30.0, gt=0)  # applies separately to the headers, the body and matching
    max_pending_matches: int = Field(256, ge=1)  # traces and routes that are queued or running


class ErrorResponse(msgspec.Struct):
    """An error in Valhalla's format: its code, its message and the HTTP status."""

    error_code: int
    error: str
    status_code: int
    status: str


class RequestError(Exception):
    """An exception that ends a request with the error in `response`."""

    def __init__(
        self, code: ErrorCode, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST
    ) -> None:
        self.response = ErrorResponse(
            error_code=code.value,
            error=message[:_MAX_MESSAGE_CHARACTERS],
            status_code=status.value,
            status=status.phrase,
        )


def decode_json[Body](
    content: bytes | str | msgspec.Raw, body_type: type[Body], *, strict: bool = True
) -> Body:
    """Return the JSON `content` as a `body_type`. Raise RequestError if it is invalid."""
    try:
        return msgspec.json.decode(content, type=body_type, strict=strict)
    except msgspec.ValidationError as error:
        if "$.shape[" in str(error):
            raise RequestError(
                ErrorCode.INVALID_SHAPE, f"Failed to parse shape: {error}"
            ) from error
        raise RequestError(ErrorCode.INVALID_VALUE, f"Failed to parse request: {error}") from error
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise RequestError(ErrorCode.INVALID_JSON, "Failed to parse json request") from error
