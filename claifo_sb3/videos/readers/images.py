"""PNG and JPEG frames, as files or as bytes inside a dataset."""

import functools
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from claifo_sb3.videos.limits import check_frame_size
from claifo_sb3.videos.streams import DecodedFrame, Frame, FrameStream, ScaleFunction, StreamInfo

_JPEG_SUFFIXES = {".jpg", ".jpeg"}
SUFFIXES = {".png", *_JPEG_SUFFIXES}


def read_image_files(paths: Sequence[Path], name: str) -> FrameStream:
    info = StreamInfo(name, name, is_lossy=paths[0].suffix.lower() in _JPEG_SUFFIXES)
    frames = (Frame(functools.partial(decode_image, path, str(path))) for path in paths)
    return FrameStream(info, frames, len(paths), is_single_episode=False)


def decode_image(source: Path | Any, name: str, get_scale: ScaleFunction, channel_order: str = "RGB") -> DecodedFrame:
    """Decode an image file, or a buffer with its contents. A JPEG in a buffer is downscaled while decoding."""
    try:
        with Image.open(source if isinstance(source, Path) else io.BytesIO(source)) as image:
            full_size = image.height, image.width
            check_frame_size(name, full_size)
            if isinstance(source, Path):
                ImageOps.exif_transpose(image, in_place=True)
                full_size = image.height, image.width
            else:
                scale = get_scale(full_size)
                image.draft("RGB", (math.ceil(image.width * scale), math.ceil(image.height * scale)))
            if image.mode.startswith("I"):  # 16-bit grayscale, which convert() would clip
                return DecodedFrame((np.asarray(image) >> 8).astype(np.uint8)[..., None].repeat(3, 2), full_size)
            data = (image if image.mode == "RGB" else image.convert("RGB")).tobytes("raw", channel_order)
            return DecodedFrame(np.frombuffer(data, np.uint8).reshape(image.height, image.width, 3), full_size)
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"{name} is missing, truncated or not an image ({error}). Replace it.") from error
