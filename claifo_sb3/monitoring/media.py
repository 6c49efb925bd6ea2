"""Images and clips for TensorBoard."""

import numpy as np
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat
from tensorboard.compat.proto.summary_pb2 import Summary

from claifo_sb3.videos.writing import encode_gif, encode_png, enlarge_frames


def has_tensorboard(logger: Logger) -> bool:
    return any(isinstance(output, TensorBoardOutputFormat) for output in logger.output_formats)


def log_image(logger: Logger, tag: str, image: np.ndarray, step: int) -> None:
    _write_encoded_image(logger, tag, encode_png(image), image.shape, step)


def log_clip(logger: Logger, tag: str, frames: np.ndarray, fps: float, step: int) -> None:
    """TensorBoard plays GIFs as images. SB3's ``Video`` needs an old moviepy to make them, and fails silently."""
    frames = enlarge_frames(frames)
    _write_encoded_image(logger, tag, encode_gif(frames, fps), frames.shape[1:], step)


def _write_encoded_image(logger: Logger, tag: str, encoded: bytes, shape: tuple[int, ...], step: int) -> None:
    image = Summary.Image(height=shape[0], width=shape[1], colorspace=3, encoded_image_string=encoded)
    for output in logger.output_formats:
        if isinstance(output, TensorBoardOutputFormat):
            # SummaryWriter has no public method that takes an encoded image.
            output.writer._get_file_writer().add_summary(Summary(value=[Summary.Value(tag=tag, image=image)]), step)
            output.writer.flush()
