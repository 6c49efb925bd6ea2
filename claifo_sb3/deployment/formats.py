"""Writing and running each export format."""

import io
import json
import logging
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.export import ExportedProgram

from claifo_sb3.common.extras import import_extra
from claifo_sb3.deployment.metadata import METADATA_KEY, PolicyMetadata, parse_metadata
from claifo_sb3.wrappers.base import PIXELS

#: Maps a batch of each input, by name, to a batch of actions.
ActionFunction = Callable[[dict[str, np.ndarray]], np.ndarray]


def make_action_function(module: torch.nn.Module, metadata: PolicyMetadata, device: Any = "cpu") -> ActionFunction:
    @torch.inference_mode()
    def compute_actions(inputs: dict[str, np.ndarray]) -> np.ndarray:
        tensors = {name: torch.as_tensor(inputs[name], device=device) for name in metadata["inputs"]}
        return module(tensors if metadata["is_dict"] else tensors[PIXELS]).cpu().numpy()

    return compute_actions


def _serialize_pt2(program: ExportedProgram, metadata: PolicyMetadata) -> bytes:
    buffer = io.BytesIO()
    torch.export.save(program, buffer, extra_files={METADATA_KEY: json.dumps(metadata)})
    return buffer.getvalue()


def _load_pt2(path: Path) -> tuple[ActionFunction, PolicyMetadata]:
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is truncated or not a torch.export file. Export it again.")
    extra_files = {METADATA_KEY: ""}
    program = torch.export.load(path, extra_files=extra_files)
    metadata = parse_metadata(extra_files[METADATA_KEY], path)
    return make_action_function(program.module(), metadata), metadata


def _serialize_onnx(program: ExportedProgram, metadata: PolicyMetadata) -> bytes:
    import_extra("onnxscript", "onnx", "Exporting to ONNX")
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)  # reports no torchvision
    names = {"input_names": list(metadata["inputs"]), "output_names": ["actions"]}
    converted: Any = torch.onnx.export(program, verbose=False, **names)  # type: ignore[arg-type]
    converted.rename_axes({converted.model.graph.inputs[0].shape[0]: "batch"})
    converted.model.metadata_props[METADATA_KEY] = json.dumps(metadata)
    for node in converted.model.graph.all_nodes():  # the exporter's debugging records, which include source paths
        node.metadata_props.clear()
    return converted.model_proto.SerializeToString()


def _load_onnx(path: Path) -> tuple[ActionFunction, PolicyMetadata]:
    onnxruntime = import_extra("onnxruntime", "onnx", f"Running {path}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()  # ONNX Runtime ignores OMP_NUM_THREADS
    try:
        session = onnxruntime.InferenceSession(path, options)
    except onnxruntime.capi.onnxruntime_pybind11_state.InvalidProtobuf as error:
        raise ValueError(f"{path} is truncated or not an ONNX file. Export it again.") from error
    metadata = parse_metadata(session.get_modelmeta().custom_metadata_map.get(METADATA_KEY), path)
    return lambda inputs: session.run(None, inputs)[0], metadata


class ExportFormat(NamedTuple):
    serialize: Callable[[ExportedProgram, PolicyMetadata], bytes]
    load: Callable[[Path], tuple[ActionFunction, PolicyMetadata]]


#: By file suffix.
FORMATS = {".pt2": ExportFormat(_serialize_pt2, _load_pt2), ".onnx": ExportFormat(_serialize_onnx, _load_onnx)}
