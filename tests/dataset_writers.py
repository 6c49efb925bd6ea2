"""Writers of small datasets in the formats that ``ExpertVideos.load`` reads."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from claifo_sb3.videos.writing import write_mp4

DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"


def _prepare_path(root, template, **fields):
    path = Path(root, template.format(chunk_index=0, file_index=0, **fields))
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_lerobot_dataset(root, cameras, fps, crf=None):
    """Write a LeRobot v3 dataset with video features and no actions, and return its directory.

    :param cameras: Maps each camera's name to its episodes, as uint8 ``(T, H, W, 3)`` arrays.
    :param crf: The H.264 quality. By default the videos are lossless.
    """
    lengths = np.array([len(frames) for frames in next(iter(cameras.values()))])
    stops, zeros = lengths.cumsum(), np.zeros(len(lengths), int)
    starts, frame_indices = stops - lengths, np.concatenate([np.arange(length) for length in lengths])
    data = {
        "timestamp": (frame_indices / fps).astype(np.float32),
        "frame_index": frame_indices,
        "episode_index": np.arange(len(lengths)).repeat(lengths),
        "index": np.arange(stops[-1]),
        "task_index": np.zeros(stops[-1], int),
    }
    features = {name: {"dtype": str(values.dtype), "shape": [1], "names": None} for name, values in data.items()}
    episodes = {"episode_index": np.arange(len(lengths)), "tasks": [["task"]] * len(lengths), "length": lengths}
    episodes |= {"dataset_from_index": starts, "dataset_to_index": stops}
    prefixes = ["data", "meta/episodes"]
    for name, videos in cameras.items():
        key = f"observation.images.{name}"
        frames = [frame for video in videos for frame in video]
        write_mp4(_prepare_path(root, VIDEO_PATH, video_key=key), frames, fps, crf)
        features[key] = {"dtype": "video", "shape": frames[0].shape, "names": ["height", "width", "channels"]}
        episodes |= {f"videos/{key}/from_timestamp": starts / fps, f"videos/{key}/to_timestamp": stops / fps}
        prefixes.append(f"videos/{key}")
    episodes |= {f"{prefix}/{field}": zeros for prefix in prefixes for field in ("chunk_index", "file_index")}
    pq.write_table(pa.table(data), _prepare_path(root, DATA_PATH))
    pq.write_table(pa.table(episodes), _prepare_path(root, DATA_PATH.replace("data", "meta/episodes")))
    pa.table({"task_index": [0], "task": ["task"]}).to_pandas().set_index("task").to_parquet(
        Path(root, "meta/tasks.parquet")
    )
    info = {
        "codebase_version": "v3.0",
        "robot_type": None,
        "fps": fps,
        "features": features,
        "total_episodes": len(lengths),
        "total_frames": int(stops[-1]),
        "total_tasks": 1,
        "chunks_size": 1000,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH,
        "splits": {"train": f"0:{len(lengths)}"},
    }
    Path(root, "meta/info.json").write_text(json.dumps(info, indent=4))
    return Path(root)
