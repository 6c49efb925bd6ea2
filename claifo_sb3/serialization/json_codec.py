"""Python values to JSON and back, without pickle. Reading builds only the kinds of object that are listed here."""

import base64
import collections
import dataclasses
import inspect
import io
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common import noise, torch_layers, utils
from stable_baselines3.common.type_aliases import TrainFreq

from claifo_sb3.alignment import Alignment
from claifo_sb3.learner.encoder import ContrastiveExtractor
from claifo_sb3.learner.policy import CLAIfOPolicy
from claifo_sb3.learner.pretrained import PretrainedExtractor
from claifo_sb3.serialization.schema import check_keys

_KIND = ":kind:"
_CLASSES = {
    cls.__name__: cls
    for cls in (
        *(CLAIfOPolicy, ContrastiveExtractor, PretrainedExtractor, torch_layers.NatureCNN),
        *(getattr(torch.optim, name) for name in ("Adam", "AdamW", "RAdam", "RMSprop", "SGD")),
    )
}
# Objects that are nothing but their attributes.
_RECORDS: dict[str, Any] = {
    cls.__name__: cls
    for cls in (
        *(Alignment, utils.ConstantSchedule, utils.LinearSchedule, utils.FloatSchedule),
        *(noise.NormalActionNoise, noise.OrnsteinUhlenbeckActionNoise, noise.VectorizedActionNoise),
    )
}
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


def encode(value: Any) -> Any:
    """A user's class, function or object is stored as its name alone."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.generic | PurePath):
        return value.item() if isinstance(value, np.generic) else str(value)
    if type(value) is list:
        return [encode(item) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) and key != _KIND for key in value):
        return {key: encode(item) for key, item in value.items()}
    kind, content = _describe(value)
    return {_KIND: kind, "value": encode(content)}


def _describe(value: Any) -> tuple[str, Any]:
    if isinstance(value, np.ndarray | torch.Tensor):
        buffer = io.BytesIO()
        np.save(buffer, value if isinstance(value, np.ndarray) else value.numpy(force=True), allow_pickle=False)
        return "array" if isinstance(value, np.ndarray) else "tensor", base64.b64encode(buffer.getvalue()).decode()
    if isinstance(value, TrainFreq):
        return "tuple", [value.frequency, value.unit.value]
    if isinstance(value, tuple):
        return "tuple", list(value)
    if isinstance(value, dict):
        return "dict", [list(item) for item in value.items()]
    if isinstance(value, collections.deque):
        return "deque", [list(value), value.maxlen]
    if isinstance(value, spaces.Box):
        uniform = value.low.min() == value.low.max() and value.high.min() == value.high.max()
        bounds = [value.low.min(), value.high.max()] if uniform else [value.low, value.high]
        return "Box", [*bounds, list(value.shape), str(value.dtype)]
    if isinstance(value, spaces.Dict):
        return "Dict", [list(item) for item in value.spaces.items()]
    if isinstance(value, np.random.Generator):
        return "Generator", value.bit_generator.state
    if isinstance(value, np.random.RandomState):
        return "RandomState", value.get_state(legacy=False)
    if isinstance(value, type) and issubclass(value, np.generic):
        return "dtype", np.dtype(value).name
    if isinstance(value, type) and value in _CLASSES.values():
        return "class", value.__name__
    if isinstance(value, Alignment):  # the preview holds exact frames of the videos
        value = dataclasses.replace(value, picture=np.empty(0, np.uint8))
    if type(value) in _RECORDS.values():
        return "record", [type(value).__name__, vars(value)]
    return "user", (value if isinstance(value, type) or inspect.isroutine(value) else type(value)).__name__


def _build_generator(state: dict[str, Any]) -> np.random.Generator:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise KeyError(state["bit_generator"])
    bits = getattr(np.random, state["bit_generator"])()
    bits.state = state
    return np.random.Generator(bits)


def _build_random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


def _build_record(content: list[Any]) -> Any:
    cls, values = _RECORDS[content[0]], content[1]
    if dataclasses.is_dataclass(cls):
        check_keys(values, [field.name for field in dataclasses.fields(cls)], f"The saved {content[0]}")
        return cls(**values)  # type: ignore[operator]
    record = object.__new__(cls)
    vars(record).update(values)
    return record


def _decode_array(text: str) -> np.ndarray:
    return np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)


_BUILDERS: dict[str, Any] = {
    "array": _decode_array,
    "tensor": lambda text: torch.from_numpy(_decode_array(text)),
    "tuple": tuple,
    "dict": dict,
    "deque": lambda content: collections.deque(*content),
    "Box": lambda content: spaces.Box(content[0], content[1], tuple(content[2]), content[3]),
    "Dict": lambda items: spaces.Dict([tuple(item) for item in items]),
    "Generator": _build_generator,
    "RandomState": _build_random_state,
    "dtype": lambda name: np.dtype(name).type,
    "class": _CLASSES.__getitem__,
    "record": _build_record,
}


def decode(value: Any, user_objects: Mapping[str, Any], where: str) -> Any:
    """The reverse of :func:`encode`. ``user_objects`` supplies, by name, what was stored as a name."""
    if isinstance(value, list):
        return [decode(item, user_objects, where) for item in value]
    if not isinstance(value, dict):
        return value
    if _KIND not in value:
        return {key: decode(item, user_objects, where) for key, item in value.items()}
    kind, content = value[_KIND], decode(value["value"], user_objects, where)
    if kind == "user":
        if content not in user_objects:
            raise ValueError(
                f"The saved {where} uses {content!r}, which is not built in, and loading never runs code from a "
                f"file. Pass it in: custom_objects={{{content!r}: ...}} or custom_objects={{{where!r}: ...}}."
            )
        return user_objects[content]
    try:
        return _BUILDERS[kind](content)
    except KeyError as error:
        raise ValueError(
            f"The saved {where} names {error}, which claifo-sb3 never writes. The file was edited."
        ) from None
