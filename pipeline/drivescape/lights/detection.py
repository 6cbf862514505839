"""Traffic-light detection in image and video files, on several threads."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
from joblib import cpu_count

from drivescape.core.arrays import concatenate_rows
from drivescape.core.errors import DrivescapeError
from drivescape.core.progress import track_progress
from drivescape.lights.media import MediaFrame, is_video_file, limit_library_threads, read_frames
from drivescape.lights.model import LightModel
from drivescape.lights.overlays import OverlayWriter
from drivescape.lights.records import STATES, Lights, LightSettings, WarningHandler
from drivescape.lights.tracking import LightTracker
from drivescape.storage.contracts.lights import LIGHTS

_MAX_THREADS = 4  # more would only contend for the GIL


def detect_lights(
    media: Sequence[Path],
    model: LightModel,
    settings: LightSettings,
    warn: WarningHandler,
    overlay_directory: Path | None = None,
) -> tuple[pa.Table, int]:
    """Return the `lights` table of the files in `media`, and the number of frames decoded.

    If `overlay_directory` is given, copies of the files with the boxes drawn are written to it.
    """
    paths = []
    frame_indices = []
    detections = []
    tracker = LightTracker()
    with closing(OverlayWriter(overlay_directory, media)) as overlays:
        frames = track_progress(_iterate_candidates(media, model, warn), "Detecting lights")
        for frame, candidates in frames:
            lights = candidates
            is_video = frame.frame_index is not None
            if settings.track or (settings.track is None and is_video):
                clip = frame.path if is_video else frame.path.parent
                lights = tracker.smooth_scores(lights, clip)
            lights = lights.select_rows(lights.scores >= settings.min_score)
            overlays.write_frame(frame, lights)
            paths += [frame.path.as_posix()] * len(lights.states)
            frame_indices += [frame.frame_index] * len(lights.states)
            detections.append(lights)
    if not detections:
        raise DrivescapeError("No image could be read. Pass JPEG or PNG images, or video files.")
    boxes, states, scores = concatenate_rows(detections)
    columns = {
        "image": paths,
        "frame": frame_indices,
        "state": np.take(STATES, states),
        "score": scores,
        **dict(zip(("x1", "y1", "x2", "y2"), boxes.astype(np.int32).T, strict=True)),
    }
    return LIGHTS.build_table(columns), len(detections)


def _iterate_candidates(
    media: Sequence[Path], model: LightModel, warn: WarningHandler
) -> Iterator[tuple[MediaFrame, Lights]]:
    """Yield each frame in order with its scored candidates, while threads process later frames."""

    def iterate_batches() -> Iterator[Iterable[MediaFrame]]:
        for path in media:
            if is_video_file(path):
                yield from ([frame] for frame in read_frames(path, warn))
            else:  # decoded in the worker thread, since decoding takes as long as detection
                yield read_frames(path, warn)

    def process_batch(frames: Iterable[MediaFrame]) -> list[tuple[MediaFrame, Lights]]:
        return [(frame, model.find_candidates(frame.pixels)) for frame in frames]

    thread_count = min(cpu_count(), _MAX_THREADS)
    futures: deque[Future[list[tuple[MediaFrame, Lights]]]] = deque()
    with limit_library_threads(), ThreadPoolExecutor(thread_count) as pool:
        for batch in iterate_batches():
            futures.append(pool.submit(process_batch, batch))
            if len(futures) > 2 * thread_count:
                yield from futures.popleft().result()
        for future in futures:
            yield from future.result()
