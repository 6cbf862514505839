"""Reading a GTFS-realtime snapshot in its Protocol Buffers encoding."""

from pathlib import Path

from drivescape.core.errors import DrivescapeError, require_extra
from drivescape.core.runtime import pause_gc
from drivescape.tabular.compression import read_bytes
from drivescape.traces.formats.recording import Recording
from drivescape.traces.formats.vendors.documents import snapshot_to_recording
from drivescape.traces.options import ReadingOptions

with require_extra("gtfs"):
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from google.transit.gtfs_realtime_pb2 import FeedMessage

MAX_BYTES = 50_000_000


@pause_gc()
def read_recordings(path: Path, _options: ReadingOptions) -> list[Recording]:
    """Read each vehicle position in the `FeedMessage` at `path` as a fix."""
    try:
        feed = FeedMessage.FromString(read_bytes(path, MAX_BYTES))
    except DecodeError as error:
        raise DrivescapeError(
            f"{path} is not a valid GTFS-realtime feed. If it is truncated, download it again."
        ) from error
    # A message of another schema can decode without error, as unknown fields.
    if not feed.header.HasField("gtfs_realtime_version"):
        raise DrivescapeError(
            f"{path} is not a GTFS-realtime feed: it has no header.gtfs_realtime_version."
        )
    document = MessageToDict(feed, preserving_proto_field_name=True)
    return [snapshot_to_recording(document, len(feed.entity), path)]
