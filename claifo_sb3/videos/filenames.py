"""Reading cameras, episodes and frame order from file and array names."""

import itertools
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path

_CAMERA_REMEDY = "Select one with camera= (--dataset-camera for `claifo inspect`)"


def _compile_words(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{words})(?![a-z])")


_NON_COLOR_WORDS = "depths?|seg|segmentations?|masks?"
_NON_IMAGE_WORDS = "actions?|states?|rewards?|dones?|terminals?|qpos|qvel|proprio|timestamps?"
_NON_COLOR = _compile_words(_NON_COLOR_WORDS)
_NON_IMAGE = _compile_words(f"{_NON_IMAGE_WORDS}|{_NON_COLOR_WORDS}")
_MODALITY = _compile_words(f"rgb|colou?r|images?|img|frames?|{_NON_COLOR_WORDS}")
_VIEWS = "front|wrist|top|side|overhead|birdview|frontview|sideview|agentview|eye_in_hand"
_CAMERA = _compile_words(
    rf"(?:cam|camera|view)(?:[-_ ]?\d{{1,2}}(?!\d)|(?:[-_ ](?:left|right|high|low|{_VIEWS}))+)"
    rf"|(?:(?:left|right)[-_ ])?(?:{_VIEWS})(?:[-_ ](?:left|right))?|(?:left|right)[-_ ](?:cam|camera)"
)
_EPISODE_LABEL = re.compile(r"(?<![a-z])(ep|eps|episode|demo|traj|trajectory|rollout|run|seed|take|trial|clip)\W?_?$")
_MAX_STRAY_IMAGE_COUNT = 3
#: With more names than this, the number in ``view_1`` counts frames or episodes.
_MAX_CAMERA_COUNT = 8
_UNNAMED_CAMERA = "default"


def get_natural_key(name: object) -> list[int | str]:
    """A sort key that compares runs of digits as numbers."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(name).casefold())]


def is_non_color_name(name: str) -> bool:
    """Whether the name denotes depth or segmentation images."""
    return bool(_NON_COLOR.search(name.casefold()))


def is_non_image_name(name: str) -> bool:
    """Whether an array's name denotes data other than color frames."""
    return bool(_NON_IMAGE.search(name.casefold())) and not re.search("rgb|frames|pixels|images", name.casefold())


def has_camera_name(name: str) -> bool:
    return bool(_CAMERA.search(name.casefold()))


def select_camera(origin: str, names: Sequence[str], camera: str | None) -> str:
    """The one of ``names`` that ``camera`` denotes, in full or by its last component."""
    if not names:
        raise ValueError(f"{origin} holds no color images. Record or extract it with a camera's observations.")
    if camera is None:
        if len(names) > 1:
            raise ValueError(f"{origin} has several cameras: {', '.join(names)}. {_CAMERA_REMEDY}.")
        return names[0]
    matches = [name for name in names if camera in (re.split(r"[./]", name)[-1], name.removesuffix("_image"))]
    if camera not in names and len(matches) != 1:
        raise ValueError(f"camera={camera!r} is not in {origin}. Choose from {', '.join(names)}.")
    return camera if camera in names else matches[0]


def _remove_words(name: str, *patterns: re.Pattern[str]) -> tuple[str, ...]:
    for pattern in patterns:
        name = pattern.sub("", name)
    return tuple(re.findall(r"[^\W_]+", name))


def select_camera_files(origin: str, root: Path, paths: Sequence[Path], camera: str | None) -> tuple[list[Path], bool]:
    """Drop the files that show another file's episode as depth or through another camera.

    Two files show the same episode if their paths differ only in words such as ``depth``, ``cam1`` or ``wrist``.

    :return: The remaining paths, and whether ``camera`` selected among them.
    """
    names = {path: path.relative_to(root).with_suffix("").as_posix().casefold() for path in paths}
    keys = {path: _remove_words(name, _CAMERA, _MODALITY) for path, name in names.items()}
    color_keys = {keys[path] for path in paths if not _NON_COLOR.search(names[path])}

    def is_auxiliary(path: Path) -> bool:
        is_in_depth_directory = any(map(_NON_COLOR.fullmatch, names[path].split("/")))
        return is_non_color_name(names[path]) and (keys[path] in color_keys or is_in_depth_directory)

    paths = [path for path in paths if not (color_keys and is_auxiliary(path))]
    labels = {path: "_".join(dict.fromkeys(_CAMERA.findall(names[path]))) or _UNNAMED_CAMERA for path in paths}
    cameras = sorted(set(labels.values()))
    has_twins = len({(keys[path], labels[path]) for path in paths}) > len({keys[path] for path in paths})
    if len(cameras) > _MAX_CAMERA_COUNT or not (has_twins or (camera and camera.casefold() in cameras)):
        return paths, False
    label = select_camera(origin, cameras, camera and camera.casefold())
    return [path for path in paths if labels[path] == label], True


def group_frame_files(paths: Sequence[Path], camera: str | None) -> tuple[list[list[Path]], bool]:
    """Sort the image files of one directory into episodes.

    :return: Each episode's files in order, and whether ``camera`` selected among them.
    """
    by_prefix: dict[str, list[Path]] = {}
    has_twins = len({path.stem for path in paths}) < len(paths)
    for path in sorted(paths, key=lambda path: get_natural_key(path.name)):
        words = re.sub(r"[\W\d_]+", "_", path.name if has_twins else path.stem).strip("_")
        by_prefix.setdefault(words or "numbered", []).append(path)
    sequences = {prefix: files for prefix, files in by_prefix.items() if len(files) > 1}
    if not sequences or len(by_prefix) - len(sequences) > _MAX_STRAY_IMAGE_COUNT:  # the names follow no pattern
        return [sorted(paths, key=lambda path: get_natural_key(path.name))], False
    prefixes = [prefix for prefix in sequences if not is_non_color_name(prefix)] or list(sequences)
    if len(prefixes) == 1:
        return _split_sequence(sequences[prefixes[0]]), False
    if camera is None:
        raise ValueError(
            f"{paths[0].parent} holds several image sequences: {', '.join(prefixes)}. {_CAMERA_REMEDY}, or "
            "move each episode's frames into its own directory."
        )
    return _split_sequence(sequences[select_camera(str(paths[0].parent), prefixes, camera)]), True


def _split_sequence(paths: list[Path]) -> list[list[Path]]:
    """Split files whose names differ only in their numbers, and which are in natural order, into episodes."""
    pattern = r"\d+(?:\.\d+)?" if _has_decimal_numbers([path.stem for path in paths]) else r"\d+"
    numbers = {path: tuple(map(Decimal, re.findall(pattern, path.stem))) for path in paths}
    paths = sorted(paths, key=numbers.__getitem__)
    labels = re.split(pattern, paths[0].stem.casefold())[:-1]
    if any(len(values) != len(labels) for values in numbers.values()):
        return [paths]
    fields = [index for index in range(len(labels)) if len({values[index] for values in numbers.values()}) > 1]
    if len(fields) < 2:
        return [paths]

    def group_by(key_fields: Iterable[int]) -> list[list[Path]]:
        groups: dict[tuple[Decimal, ...], list[Path]] = {}
        for path in paths:
            groups.setdefault(tuple(numbers[path][field] for field in key_fields), []).append(path)
        return list(groups.values())

    episode_fields = [field for field in fields if _EPISODE_LABEL.search(labels[field])]
    if 0 < len(episode_fields) < len(fields):
        return group_by(episode_fields)
    # An unlabeled counter that restarts begins an episode. The seconds of a clock time do not begin at 0 or 1.
    groups = group_by(fields[:-1])
    first_values = {numbers[group[0]][fields[-1]] for group in groups}
    return groups if first_values in ({0}, {1}) and min(map(len, groups)) > 1 else [paths]


def _has_decimal_numbers(stems: list[str]) -> bool:
    """Whether ``1.5`` in these names is one number, such as a time, or an episode index and a frame index."""
    matches = [re.search(r"(\d+)\.(\d+)\D*$", stem) for stem in stems]
    pairs = [match.groups() for match in matches if match]
    if len(pairs) < len(stems):
        return bool(pairs)
    values = sorted(Decimal(".".join(pair)) for pair in pairs)
    if len({later - earlier for earlier, later in itertools.pairwise(values)}) == 1:
        return True
    counters = ([int(pair[1]) for pair in group] for _, group in itertools.groupby(pairs, lambda pair: pair[0]))
    return not all(counter == list(range(counter[0], counter[0] + len(counter))) for counter in counters)
