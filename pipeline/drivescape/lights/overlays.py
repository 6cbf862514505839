"""Output of images and videos with the detected boxes drawn on them (--draw)."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import cv2

from drivescape.core.errors import DrivescapeError
from drivescape.lights.media import MediaFrame
from drivescape.lights.records import STATES, Lights, Pixels
from drivescape.storage.files import write_atomically

_BOX_COLOURS = ((60, 60, 255), (0, 210, 255), (90, 255, 60))  # BGR, by state


class OverlayWriter:
    """A writer of `NAME.lights.jpg` and `NAME.lights.mp4` files for the inputs in `media`.

    The inputs' subdirectories are recreated under `output_directory`. If that is None, nothing
    is written.
    """

    def __init__(self, output_directory: Path | None, media: Sequence[Path]) -> None:
        self._output_directory = output_directory
        self._input_root = Path(os.path.commonpath([path.absolute().parent for path in media]))
        self._video_resources = ExitStack()
        self._video_writers: dict[Path, cv2.VideoWriter] = {}  # has at most one entry

    def write_frame(self, frame: MediaFrame, lights: Lights) -> None:
        """Write a copy of `frame` with the boxes of `lights`."""
        if self._output_directory is None:
            return
        pixels = _draw_boxes(frame.pixels, lights)
        relative_path = frame.path.absolute().relative_to(self._input_root)
        parts = (part for part in relative_path.parts if part != "..")
        stem = self._output_directory.joinpath(*parts)
        if frame.frame_index is None:
            with write_atomically(Path(f"{stem}.lights.jpg")) as temporary_path:
                cv2.imencode(".jpg", pixels)[1].tofile(temporary_path)
        else:
            self._get_video_writer(Path(f"{stem}.lights.mp4"), frame).write(pixels)

    def close(self) -> None:
        """Finalise the open video file, if there is one."""
        self._video_resources.close()

    def _get_video_writer(self, path: Path, frame: MediaFrame) -> cv2.VideoWriter:
        """Return the writer of `path`. Opening a new one closes the previous one."""
        if path not in self._video_writers:
            self.close()
            with ExitStack() as stack:
                temporary_path = stack.enter_context(write_atomically(path))
                height, width = frame.pixels.shape[:2]
                codec = cv2.VideoWriter.fourcc(*"mp4v")
                writer = cv2.VideoWriter(str(temporary_path), codec, frame.fps, (width, height))
                stack.callback(writer.release)
                if not writer.isOpened():
                    raise DrivescapeError(f"Cannot write {path}. Choose another --draw directory.")
                self._video_resources = stack.pop_all()
                self._video_writers = {path: writer}
        return self._video_writers[path]


def _draw_boxes(pixels: Pixels, lights: Lights) -> Pixels:
    """Return a copy of `pixels` with the box, state and score of each of `lights`."""
    pixels = pixels.copy()
    for box, state, score in zip(*lights, strict=True):
        left, top, right, bottom = map(int, box)
        colour = _BOX_COLOURS[state]
        cv2.rectangle(pixels, (left, top), (right, bottom), colour, 2)
        label = f"{STATES[state]} {score:.2f}"
        label_origin = (left, max(top - 5, 12))
        cv2.putText(pixels, label, label_origin, cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1)
    return pixels
