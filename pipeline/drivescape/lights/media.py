"""Listing and decoding of images and videos. Unreadable files are skipped with a warning."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, cast

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from drivescape.core.errors import DrivescapeError
from drivescape.lights.records import NORMALISED_IMAGE_SIZE, Example, Pixels, WarningHandler

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_VIDEO_SUFFIXES = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm"}
_MAX_CONSECUTIVE_FAILURES = 100  # failed frame reads, after which a video is treated as ended
_DEFAULT_FPS = 25.0


class MediaFrame(NamedTuple):
    """A decoded still image, or one frame of a video."""

    path: Path
    pixels: Pixels
    frame_index: int | None = None  # None for a still image
    fps: float = _DEFAULT_FPS


def is_video_file(path: Path) -> bool:
    """Return whether `path` has the suffix of a video format."""
    return path.suffix.lower() in _VIDEO_SUFFIXES


def list_files(directory: Path) -> list[Path]:
    """Return the non-hidden files under `directory`, in natural order (frame9 before frame10)."""
    if not directory.is_dir():
        raise DrivescapeError(f"{directory} does not exist. Check the path.")
    files = [
        file
        for file in directory.rglob("*")
        if file.is_file() and not any(part[0] == "." for part in file.relative_to(directory).parts)
    ]
    return sorted(files, key=_make_natural_sort_key)


def _make_natural_sort_key(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def find_media(sources: Sequence[Path]) -> list[Path]:
    """Return the files in `sources` and the images and videos in its directories, once each."""
    media_suffixes = IMAGE_SUFFIXES | _VIDEO_SUFFIXES
    media = []
    for source in sources:
        files = [source]
        if not source.is_file():
            files = [file for file in list_files(source) if file.suffix.lower() in media_suffixes]
        if not files:
            raise DrivescapeError(
                f"{source} contains no images or videos. Pass a directory that does."
            )
        media += files
    return list(dict.fromkeys(media))


def read_frames(path: Path, warn: WarningHandler) -> Iterator[MediaFrame]:
    """Yield the image at `path`, or each readable frame if it is a video."""
    if is_video_file(path):
        yield from _read_video(path, warn)
        return
    try:
        # `cv2.imread` fails on non-ASCII paths under Windows.
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except OSError, cv2.error:
        pixels = None
    if pixels is None:
        warn(f"{path} is not a readable image, and is skipped.")
    else:
        yield MediaFrame(path, cast(Pixels, pixels))


def load_example_images(
    examples: Sequence[Example], warn: WarningHandler
) -> Iterator[tuple[Example, Pixels]]:
    """Yield each readable example, with its boxes converted to pixels, and its decoded image.

    A crop gets one box that covers the image.
    """
    for example in examples:
        for frame in read_frames(example.path, warn):
            height, width = frame.pixels.shape[:2]
            if example.image_size not in (None, NORMALISED_IMAGE_SIZE, (width, height)):
                warn(
                    f"{example.path} has {width} x {height} pixels, not the size in its label "
                    "file, and is skipped. It was resized or rotated after labelling."
                )
                continue
            is_normalised = example.image_size == NORMALISED_IMAGE_SIZE
            scale = np.tile((width, height), 2) if is_normalised else 1
            boxes = np.array([[0.0, 0, width, height]]) if example.is_crop else example.boxes
            scaled_example = example._replace(
                boxes=boxes * scale, ignored_boxes=example.ignored_boxes * scale, image_size=None
            )
            yield scaled_example, frame.pixels


@contextmanager
def limit_library_threads() -> Iterator[None]:
    """Limit OpenCV and BLAS to one thread each, since their thread pools slow small arrays down."""
    previous_thread_count = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        cv2.setNumThreads(previous_thread_count)


def hash_image(pixels: Pixels) -> str:
    """Return a hash of every fourth row of `pixels`, which identifies an image under any name."""
    return hashlib.blake2b(pixels[::4].tobytes(), digest_size=8).hexdigest()


def _read_video(path: Path, warn: WarningHandler) -> Iterator[MediaFrame]:
    video = cv2.VideoCapture(str(path.absolute()))
    try:
        declared_fps = video.get(cv2.CAP_PROP_FPS)
        fps = declared_fps if declared_fps > 0 else _DEFAULT_FPS
        declared_count = video.get(cv2.CAP_PROP_FRAME_COUNT)
        frame_index = decoded_count = consecutive_failures = 0
        while video.isOpened() and consecutive_failures < _MAX_CONSECUTIVE_FAILURES:
            is_decoded, pixels = video.read()
            consecutive_failures = 0 if is_decoded else consecutive_failures + 1
            if is_decoded:
                decoded_count += 1
                yield MediaFrame(path, cast(Pixels, pixels), frame_index, fps)
            frame_index += 1
    finally:
        video.release()
    if not decoded_count:
        warn(f"{path} is not a readable video, and is skipped.")
    elif decoded_count < declared_count:
        warn(f"{path}: only {decoded_count} of {declared_count:.0f} frames could be read.")
