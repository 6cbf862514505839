"""Reading the KML documents of a KML or KMZ file."""

import zipfile
from pathlib import Path, PurePosixPath

from drivescape.core.errors import DrivescapeError
from drivescape.tabular.compression import (
    ZIP_ERRORS,
    ZIP_SIGNATURE,
    check_size,
    read_bytes,
    read_first_bytes,
)


def read_kml_documents(path: Path, limit_bytes: int) -> list[tuple[str, bytes]]:
    """Return the name and content of each document, in archive order. Names may repeat."""
    if path.suffix.lower() != ".kmz" and read_first_bytes(path, 4) != ZIP_SIGNATURE:
        return [("doc.kml", read_bytes(path, limit_bytes))]
    message = f"{path} is not a zip archive that contains a KML file."
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if _is_kml_member(member.filename)]
            check_size(path, sum(member.file_size for member in members), limit_bytes)
            documents = []
            for member in members:
                with archive.open(member) as stream:
                    documents.append((member.filename, stream.read(member.file_size)))
    except ZIP_ERRORS as error:
        raise DrivescapeError(message) from error
    if not documents:
        raise DrivescapeError(message)
    return documents


def _is_kml_member(member_name: str) -> bool:
    """Return whether `member_name` is a KML file, and not a macOS `._` metadata file."""
    name = PurePosixPath(member_name).name
    return name.lower().endswith(".kml") and not name.startswith("._")
