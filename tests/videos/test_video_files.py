"""Video files give the frames that FFmpeg displays, or an error that names the file."""

import subprocess
import tracemalloc

import av
import numpy as np
import pytest
from imageio_ffmpeg import get_ffmpeg_exe
from video_support import assert_episodes, assert_loads_as, encode_video, make_frames

from claifo_sb3 import ExpertVideos
from claifo_sb3.videos import limits
from claifo_sb3.videos.writing import encode_gif, write_mp4

FORMATS = {
    "plain.mp4": {},
    "AUDIO.MOV": {"audio": True},
    "audio.mkv": {"audio": True},
    "видео 動画 [1].webm": {"codec": "libvpx-vp9"},
    "mpeg4.avi": {"codec": "mpeg4"},
    "b-frames.avi": {},
    "ten-bit.mp4": {"pixel_format": "yuv420p10le"},
    "alpha.mov": {"codec": "png", "pixel_format": "rgba"},
    "full-range.avi": {"codec": "mjpeg", "pixel_format": "yuvj420p"},
    "faststart.mp4": {"movflags": "faststart"},
    "plain.wmv": {"codec": "wmv2"},
    "plain.flv": {},
}


def run_ffmpeg(*arguments, frames=None):
    """Run the FFmpeg command line, with ``frames`` at 10 fps as its first input."""
    raw_input = []
    if frames is not None:
        raw_input = f"-f rawvideo -pix_fmt rgb24 -s {frames.shape[2]}x{frames.shape[1]} -r 10 -i -".split()
    command = [get_ffmpeg_exe(), "-v", "error", "-y", *raw_input, *map(str, arguments)]
    stdin = b"" if frames is None else frames.tobytes()
    return subprocess.run(command, input=stdin, capture_output=True, check=True).stdout


def decode_with_ffmpeg(path, frame_shape=(48, 64, 3)):
    output = run_ffmpeg("-i", path, "-an", "-vf", "fps=10", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return np.frombuffer(output, np.uint8).reshape(-1, *frame_shape)


@pytest.mark.parametrize("name", FORMATS)
def test_load_any_container_and_codec_gives_frames(name, tmp_path):
    assert_loads_as(encode_video(tmp_path / name, make_frames(), **FORMATS[name]), fps=10)
    assert_loads_as(tmp_path)


@pytest.mark.parametrize("kept_percent", [30, 60, 85])
@pytest.mark.parametrize("name", [*FORMATS, "plain.gif"])
def test_load_truncated_file_raises(name, kept_percent, tmp_path):
    path, noise = tmp_path / name, np.random.default_rng(0).integers(256, size=(20, 48, 64, 3), dtype=np.uint8)
    path.write_bytes(encode_gif(noise, 10)) if name.endswith("gif") else encode_video(path, noise, **FORMATS[name])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * kept_percent // 100])
    with pytest.raises(ValueError, match="truncated") as error:
        ExpertVideos.load(tmp_path)
    assert name in str(error.value)


@pytest.mark.parametrize("flip", [[], ["-display_hflip"], ["-display_vflip"]])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_load_display_matrix_matches_ffmpeg(degrees, flip, tmp_path):
    stored, path = encode_video(tmp_path / "stored.mp4", make_frames()), tmp_path / "displayed.mp4"
    run_ffmpeg("-display_rotation", degrees, *flip, "-i", stored, "-c", "copy", path)
    assert_loads_as(path, decode_with_ffmpeg(path, (64, 48, 3) if degrees % 180 else (48, 64, 3)))


def test_load_oblique_rotation_matches_ffmpeg_at_center(tmp_path):
    path = encode_video(tmp_path / "a.mp4", make_frames(), rotation=30)
    assert_loads_as(path, decode_with_ffmpeg(path)[:, 12:36, 20:44], crop=(12, 20, 24, 24))


DROP_FRAMES = ["-vf", "select='not(between(n,6,11))'", "-fps_mode", "vfr"]
FFMPEG_OUTPUTS = {
    "no-timestamps.h264": [],
    "offset.mp4": ["-output_ts_offset", "7"],
    "offset.mkv": ["-output_ts_offset", "7"],
    "offset.ts": ["-output_ts_offset", "700"],
    "offset.flv": ["-output_ts_offset", "7"],
    "dropped.avi": [*DROP_FRAMES, "-c:v", "mjpeg", "-q:v", "2"],
    "dropped.mp4": [*DROP_FRAMES, "-bf", "0"],
    "dropped.mkv": DROP_FRAMES,
    "fragmented.mp4": ["-movflags", "frag_keyframe+empty_moov", "-g", "5"],
    "longer-audio.wmv": ["-f", "lavfi", "-i", "sine=d=3", "-c:v", "wmv2"],
    "bt709.mp4": ["-vf", "scale=out_color_matrix=bt709", "-colorspace", "bt709", "-pix_fmt", "yuv420p"],
    "full-range.mp4": ["-vf", "scale=out_range=pc", "-color_range", "pc", "-pix_fmt", "yuv420p"],
}


@pytest.mark.parametrize("name", FFMPEG_OUTPUTS)
def test_load_irregular_file_matches_ffmpeg(name, tmp_path):
    run_ffmpeg(*FFMPEG_OUTPUTS[name], tmp_path / name, frames=make_frames())
    expected = decode_with_ffmpeg(tmp_path / name)
    assert len(expected) == 20
    assert_loads_as(tmp_path / name, expected, tolerance=1, fps=10)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_load_non_square_pixels_stretches_them(name, tmp_path):
    run_ffmpeg("-vf", "setsar=2", "-crf", 10, tmp_path / name, frames=make_frames(None, 48, 32))
    assert_loads_as(tmp_path)


def test_load_edit_list_skips_preroll(tmp_path):
    run_ffmpeg("-ss", 0.5, "-i", encode_video(tmp_path / "a.mp4", make_frames()), "-c", "copy", tmp_path / "b.mp4")
    assert_loads_as(tmp_path / "b.mp4", make_frames()[5:], fps=10)


def test_load_concatenated_transport_streams_continues_time(tmp_path):
    halves = [encode_video(tmp_path / "a.ts", frames).read_bytes() for frames in np.split(make_frames(), 2)]
    (tmp_path / "a.ts").write_bytes(b"".join(halves))
    assert_loads_as(tmp_path, fps=10)


def test_load_gif_with_merged_frames_holds_them(tmp_path):
    frames = make_frames(np.array([0, 1, 2, 3, 3, 3, 3, 4, 5, 6, 7, 8, 8, 8, 8, 8]) / 10)
    (tmp_path / "a.gif").write_bytes(encode_gif(frames, 10))
    (loaded,) = ExpertVideos.load(tmp_path, fps=10).episodes
    assert np.array_equal(np.diff(loaded, axis=0).any((1, 2, 3)), np.diff(frames, axis=0).any((1, 2, 3)))


def test_load_long_last_frame_holds_it(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as output:
        stream = output.add_stream("libx264", 10, {"bf": "0", "crf": "10"}, width=64, height=48)
        frames = [av.VideoFrame.from_ndarray(frame, "rgb24") for frame in make_frames()]
        packets = [packet for frame in [*frames, None] for packet in stream.encode(frame)]
        for packet in packets:
            packet.duration = 6 if packet is packets[-1] else 1
        output.mux(packets)
    assert_loads_as(tmp_path, make_frames()[np.arange(25).clip(max=19)], fps=10)


def test_load_non_utf8_tag_gives_frames(tmp_path):
    path = encode_video(tmp_path / "a.mp4", make_frames())
    assert b"VideoHandler" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", "VidéoHandler".encode("latin-1")))
    assert_loads_as(path)


def test_load_gif_grayscale_and_odd_size_gives_frames(tmp_path):
    (tmp_path / "a.gif").write_bytes(encode_gif(make_frames(), 10))
    assert_loads_as(tmp_path / "a.gif", tolerance=5, fps=10)
    gray = make_frames()[..., :1].repeat(3, -1)
    assert_loads_as(encode_video(tmp_path / "gray.mkv", gray, "ffv1", "gray"), gray)
    write_mp4(tmp_path / "odd.mp4", make_frames(height=33, width=45), 10)
    assert_loads_as(tmp_path / "odd.mp4", make_frames(height=33, width=45), tolerance=0)


def test_load_mixed_size_aspect_and_rate_gives_same_frames(tmp_path):
    wide = np.pad(make_frames(np.arange(45) / 30, 96, 128), ((0, 0), (0, 0), (32, 32), (0, 0)))
    encode_video(tmp_path / "1.mp4", make_frames())
    encode_video(tmp_path / "2.mp4", wide, fps=30)
    expected = make_frames(None, 24, 32)
    assert_episodes(ExpertVideos.load(tmp_path, (24, 32), fps=10), [expected, expected[:15]], 3)


def test_load_crop_uses_displayed_pixels(tmp_path):
    canvas = np.pad(make_frames(None, 96, 128), ((0, 0), (8, 24), (64, 0), (0, 0)))
    path = encode_video(tmp_path / "a.mov", np.rot90(canvas, -1, (1, 2)), rotation=90)
    assert_loads_as(path, make_frames(None, 96, 128), crop=(8, 64, 96, 128))
    assert_loads_as(path, make_frames(None, 12, 16), size=(12, 16), crop=(8, 64, 96, 128))
    with pytest.raises(ValueError, match="height 128 and width 192"):
        ExpertVideos.load(path, crop=(40, 64, 96, 128))


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_load_large_frames_averages_them_one_at_a_time(tmp_path):
    stripes = np.broadcast_to((np.arange(1280) % 2 * 255).astype(np.uint8)[:, None], (20, 720, 1280, 3))
    write_mp4(tmp_path / "a.mp4", stripes, 10)
    expected = np.full((20, 32, 32, 3), 127)
    peak = measure_peak_bytes(lambda: assert_loads_as(tmp_path, expected, tolerance=6, size=(32, 32)))
    assert peak < 3 * stripes[0].size


@pytest.mark.slow
def test_load_long_fast_video_peaks_near_result_size(tmp_path):
    write_mp4(tmp_path / "a.mp4", list(make_frames(np.arange(20) / 100, 128, 128)) * 200, 30)
    peak = measure_peak_bytes(lambda: ExpertVideos.load(tmp_path, fps=10))
    assert peak < 1.5 * (4000 // 3) * 128 * 128 * 3


def test_load_beyond_available_memory_raises(monkeypatch):
    monkeypatch.setattr(limits, "get_available_memory", lambda: 50 * 2**20)
    episode = np.broadcast_to(np.uint8(0), (100, 256, 256, 3))
    for source in (np.broadcast_to(episode[0], (1000, 256, 256, 3)), [episode] * 10):
        with pytest.raises(MemoryError, match="size="):
            ExpertVideos.load(source)
