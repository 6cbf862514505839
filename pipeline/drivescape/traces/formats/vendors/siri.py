"""Reading a SIRI Vehicle Monitoring (SIRI-VM) snapshot in its XML encoding."""

import xml.etree.ElementTree as ET
from collections import defaultdict
from pathlib import Path
from typing import Any

from drivescape.core.errors import DrivescapeError
from drivescape.core.runtime import pause_gc
from drivescape.tabular.accounting import RecordCounts
from drivescape.tabular.compression import read_bytes
from drivescape.traces.formats.recording import RawRecord, Recording
from drivescape.traces.formats.vendors.documents import snapshot_to_recording
from drivescape.traces.formats.xml_elements import get_text, iterate_elements
from drivescape.traces.options import ReadingOptions

MAX_BYTES = 300_000_000

_RECORD_TAG = "VehicleActivity"
_DELIVERY_TAG = "VehicleMonitoringDelivery"


@pause_gc()
def read_recordings(path: Path, _options: ReadingOptions) -> list[Recording]:
    """Read each `VehicleActivity` in `path` as a fix."""
    activities = []
    has_delivery = False
    for element, _ in iterate_elements(
        read_bytes(path, MAX_BYTES),
        path,
        root_tag="Siri",
        record_tags=(_RECORD_TAG,),
        container_tags=(_DELIVERY_TAG,),
        counts=RecordCounts(),
    ):
        if element.tag == _RECORD_TAG:
            activities.append(_element_to_record(element))
        else:
            has_delivery = True
    if not has_delivery:
        raise DrivescapeError(
            f"{path} is SIRI without a <{_DELIVERY_TAG}>. Use the Vehicle Monitoring (VM) feed."
        )
    document = {"ServiceDelivery": {_DELIVERY_TAG: {_RECORD_TAG: activities}}}
    return [snapshot_to_recording(document, len(activities), path)]


def _element_to_record(element: ET.Element) -> RawRecord:
    """Return the children of `element` as a JSON object, in which a repeated tag is a list."""
    values_by_tag: dict[str, list[Any]] = defaultdict(list)
    for child in element:
        values_by_tag[child.tag].append(
            _element_to_record(child) if len(child) else get_text(child)
        )
    return {tag: values if len(values) > 1 else values[0] for tag, values in values_by_tag.items()}
