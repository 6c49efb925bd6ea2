"""Writing frames as MP4, GIF and PNG."""

import io
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image


def write_mp4(path: Path, frames: Sequence[np.ndarray] | np.ndarray, fps: float, crf: int | None = None) -> None:
    """Write uint8 ``(H, W, 3)`` frames: losslessly, or with ``crf`` as the lossy H.264 that browsers play."""
    height, width = frames[0].shape[:2]
    if crf is not None and (height % 2 or width % 2):
        raise ValueError(
            f"crf={crf} needs an even width and height, not {width}x{height}. Change the size or omit crf."
        )
    with av.open(str(path.absolute()), "w", format="mp4") as container:
        codec, pixel_format = ("libx264rgb", "rgb24") if crf is None else ("libx264", "yuv420p")
        options = {"crf": str(crf or 0), "preset": "ultrafast" if crf is None else "medium", "threads": "1"}
        stream = container.add_stream(codec, Fraction(fps).limit_denominator(1001), options)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = height, width, pixel_format
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="rgb24")))
        container.mux(stream.encode())


def encode_gif(frames: Iterable[np.ndarray], fps: float) -> bytes:
    first, *rest = (Image.fromarray(frame) for frame in frames)
    buffer = io.BytesIO()
    # Browsers slow down GIFs whose frames last under 20 ms.
    first.save(buffer, "GIF", save_all=True, append_images=rest, duration=max(1000 / fps, 20), loop=0)
    return buffer.getvalue()


def encode_png(image: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "PNG")
    return buffer.getvalue()


def enlarge_frames(frames: np.ndarray, min_height: int = 96) -> np.ndarray:
    """Repeat the pixels of ``(..., H, W, 3)`` frames so that their height is at least ``min_height``."""
    factor = -(-min_height // frames.shape[-3])
    return frames.repeat(factor, -3).repeat(factor, -2)
