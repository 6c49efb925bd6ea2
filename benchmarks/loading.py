"""Time each reader against a plain script, and measure the peak memory of loading.

Run ``python benchmarks/loading.py > benchmarks/results/speed-loading.md``. Times are CPU time, summed over threads.
"""

import io
import json
import multiprocessing
import platform
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import av
import h5py
import numpy as np
import psutil
import pyarrow.parquet as pq
from PIL import Image

from claifo_sb3 import ExpertVideos
from claifo_sb3.common.files import write_record
from claifo_sb3.videos.sources import MANIFEST
from claifo_sb3.videos.writing import write_mp4

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from dataset_writers import write_lerobot_dataset

FRAME_COUNT, FPS, STRIDE = 20, 40, 2


def render_episode(height: int, width: int, frame_count: int = FRAME_COUNT) -> np.ndarray:
    """A square that crosses a textured background."""
    y, x = np.indices((height, width))
    background = np.stack([(x // 11 + y // 7) % 2 * 60 + 40, y * 200 // height, x * 200 // width], -1)
    frames = np.repeat(background.astype(np.uint8)[None], frame_count, 0)
    for frame, left in zip(frames, np.linspace(0, 0.8 * width, frame_count).astype(int), strict=True):
        frame[height // 3 : height // 2, left : left + width // 5] = 240
    return frames


def encode_jpeg(frame: np.ndarray) -> np.ndarray:
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, "JPEG")
    return np.frombuffer(buffer.getvalue(), np.uint8)


def resize_images(images: Iterable[Image.Image], side: int) -> np.ndarray:
    return np.stack([np.asarray(image.resize((side, side))) for image in images])


def resize_arrays(frames: np.ndarray, side: int) -> np.ndarray:
    return resize_images(map(Image.fromarray, frames[::STRIDE]), side)


def resize_jpegs(rows: np.ndarray, side: int) -> np.ndarray:
    return resize_images((Image.open(io.BytesIO(row)) for row in rows[::STRIDE]), side)


def decode_video(path: Path, side: int) -> np.ndarray:
    with av.open(str(path)) as container:
        return resize_images((frame.to_image() for frame in container.decode(video=0)), side)


# Each writer stores `count` copies of an episode, and returns the source and the plain script that loads it.
Prepared = tuple[Any, Callable[[int], object]]


def get_crf(frames: np.ndarray) -> int | None:
    """Small frames are lossless, as ``claifo record`` writes them."""
    return 23 if frames.shape[1] > 64 else None


def write_video_files(directory: Path, frames: np.ndarray, count: int) -> Prepared:
    write_mp4(path := directory / "episode.mp4", frames, FPS, get_crf(frames))
    return [path] * count, lambda side: [decode_video(path, side)[::STRIDE] for _ in range(count)]


def write_recording(directory: Path, frames: np.ndarray, count: int) -> Prepared:
    """A manifest lists the files, so no episode boundaries are detected."""
    write_record(directory / MANIFEST, {"videos": [{"file": "episode.mp4"}]})
    return write_video_files(directory, frames, count)


def write_image_files(directory: Path, frames: np.ndarray, count: int) -> Prepared:
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(directory / f"{index:04d}.png")

    def load(side: int) -> object:
        return [resize_images(map(Image.open, sorted(directory.iterdir())[::STRIDE]), side) for _ in range(count)]

    return [directory] * count, load


def write_array_files(directory: Path, frames: np.ndarray, count: int) -> Prepared:
    np.savez_compressed(path := directory / "episode.npz", frames=frames)
    return [path] * count, lambda side: [resize_arrays(np.load(path)["frames"], side) for _ in range(count)]


def write_lerobot(directory: Path, frames: np.ndarray, count: int) -> Prepared:
    """Encode one episode and repeat its packets, because encoding every copy would take minutes."""
    write_lerobot_dataset(directory, {"front": [frames[:, :2, :2]] * count}, FPS)
    info = json.loads((directory / "meta/info.json").read_text())
    info["features"]["observation.images.front"]["shape"] = frames.shape[1:]
    (directory / "meta/info.json").write_text(json.dumps(info))
    video_path, episode_path = next(directory.glob("videos/*/*/*")), directory / "episode.mp4"
    write_mp4(episode_path, frames, FPS, get_crf(frames))
    with av.open(str(episode_path)) as source, av.open(str(video_path), "w") as output:
        track, duration = output.add_stream_from_template(source.streams.video[0]), source.streams.video[0].duration
        for index in range(count):
            source.seek(0)
            for packet in source.demux():
                if packet.size:
                    packet.pts, packet.dts = packet.pts + index * duration, packet.dts + index * duration
                    packet.stream = track
                    output.mux(packet)

    def load(side: int) -> object:
        stops = pq.read_table(next(directory.glob("meta/episodes/*/*")))["dataset_to_index"].to_pylist()
        video = decode_video(video_path, side)
        return [episode[::STRIDE] for episode in np.split(video, stops[:-1])]

    return directory, load


def write_robomimic(directory: Path, frames: np.ndarray, count: int) -> Prepared:
    with h5py.File(path := directory / "image.hdf5", "w") as file:
        first = file.create_dataset("data/demo_0/obs/agentview_image", data=frames, compression="gzip")
        for index in range(1, count):
            file[f"data/demo_{index}/obs/agentview_image"] = first  # a hard link

    def load(side: int) -> object:
        with h5py.File(path) as file:
            return [resize_arrays(demo["obs/agentview_image"][:], side) for demo in file["data"].values()]

    return path, load


def write_aloha(directory: Path, frames: np.ndarray, count: int) -> Prepared:
    jpegs = list(map(encode_jpeg, frames))
    with h5py.File(path := directory / "episode_0.hdf5", "w") as file:
        file["observations/images/cam_high"] = [np.pad(jpeg, (0, max(map(len, jpegs)) - len(jpeg))) for jpeg in jpegs]

    def load_episode(side: int) -> object:
        with h5py.File(path) as file:
            return resize_jpegs(file["observations/images/cam_high"][:], side)

    return [path] * count, lambda side: [load_episode(side) for _ in range(count)]


def write_minari(directory: Path, frames: np.ndarray, count: int) -> Prepared:
    (directory / "data").mkdir()
    space = json.dumps({"type": "Box", "dtype": "uint8", "shape": frames.shape[1:]})
    (directory / "data/metadata.json").write_text(json.dumps({"observation_space": space, "total_episodes": count}))
    with h5py.File(path := directory / "data/main_data.hdf5", "w") as file:
        first = file.create_dataset("episode_0/observations", len(frames), h5py.vlen_dtype(np.uint8), chunks=True)
        for index, frame in enumerate(frames):
            first[index] = encode_jpeg(frame)
        for index in range(1, count):
            file[f"episode_{index}/observations"] = first

    def load(side: int) -> object:
        with h5py.File(path) as file:
            return [resize_jpegs(episode["observations"][:], side) for episode in file.values()]

    return directory, load


WRITERS = {
    "MP4 files": write_video_files,
    "MP4 files with a manifest": write_recording,
    "PNG directories": write_image_files,
    "`.npz` files": write_array_files,
    "LeRobot v3, video": write_lerobot,
    "robomimic, gzip": write_robomimic,
    "ALOHA, JPEG": write_aloha,
    "Minari, JPEG": write_minari,
}


def load_videos(source: Any, side: int) -> ExpertVideos:
    return ExpertVideos.load(source, side, FPS / STRIDE, source_fps=FPS)


def measure_seconds(function: Callable[..., object], *arguments: Any) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def print_timing_row(label: str, frames: np.ndarray, count: int, side: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        source, load_baseline = WRITERS[label](Path(directory), frames, count)
        runs = [(measure_seconds(load_videos, source, side), measure_seconds(load_baseline, side)) for _ in range(2)]
    seconds, baseline_seconds = np.min(runs, 0)
    data = f"{count:,} x {len(frames)} frames, {frames.shape[2]}x{frames.shape[1]} to {side} px"
    times = f"{1000 * seconds:.0f} | {1000 * baseline_seconds:.0f} | {baseline_seconds / seconds:.2f}"
    print(f"| {label} | {data} | {times} |", flush=True)


def measure_memory(source: Any, warmup_source: Any) -> tuple[float, int, int]:
    """CPU seconds, the bytes of the frames, and the peak growth of resident memory (Linux only)."""
    load_videos(warmup_source, 64)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    resident_bytes, start = psutil.Process().memory_info().rss, time.process_time()
    videos = load_videos(source, 64)
    seconds = time.process_time() - start
    peak_kilobytes = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return seconds, sum(frames.nbytes for frames in videos.episodes), 1024 * peak_kilobytes - resident_bytes


def print_memory_row(label: str, count: int) -> None:
    frames, context = render_episode(480, 640), multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryDirectory() as warmup_directory:
        source = WRITERS[label](Path(directory), frames, count)[0]
        warmup_source = WRITERS[label](Path(warmup_directory), frames[:4, :64, :64], 1)[0]
        with ProcessPoolExecutor(1, context) as executor:
            seconds, frame_bytes, peak_bytes = executor.submit(measure_memory, source, warmup_source).result()
    sizes = f"{frame_bytes / 1e6:.0f} | {peak_bytes / 1e6:.0f} | {peak_bytes / frame_bytes:.2f}"
    print(f"| {label} | {count:,} | {1000 * seconds / count:.1f} | {sizes} |", flush=True)


def main() -> None:
    print(f"CPU time on {platform.machine()} with {psutil.cpu_count()} cores, keeping every second frame.")
    print("The plain scripts do not detect resets, tiles or truncation.\n")
    print("| Source | Data | ms | Plain script, ms | Speed-up |\n| --- | --- | --- | --- | --- |")
    small, large = render_episode(32, 32), render_episode(480, 640)
    print_timing_row("MP4 files", render_episode(32, 32, 500), 1, 32)
    print_timing_row("MP4 files", render_episode(1080, 1920, 40), 1, 32)
    for label in WRITERS:
        print_timing_row(label, small, 1000 if label.startswith("MP4") else 200, 32)
        print_timing_row(label, large, 5, 64)
    print(f"\nEpisodes of {FRAME_COUNT} frames, from 640x480 to 64 px:\n")
    print("| Source | Episodes | ms per episode | Frames, MB | Peak growth, MB | Ratio |")
    print("| --- " * 6 + "|")
    for label, count in (("LeRobot v3, video", 250), ("LeRobot v3, video", 1000), ("Minari, JPEG", 1000)):
        print_memory_row(label, count)


if __name__ == "__main__":
    main()
