"""Exports a policy to a file that runs without this package."""

import os
from pathlib import Path
from typing import Any

import torch
from torch.export import Dim, ExportedProgram

from claifo_sb3.common.files import require_new, write_atomically
from claifo_sb3.deployment.formats import FORMATS
from claifo_sb3.deployment.loading import ModelSource, load_model
from claifo_sb3.deployment.network import PolicyNetwork
from claifo_sb3.wrappers.base import PIXELS

_EXAMPLE_BATCH_SIZE = 2  # tracing takes a size of 0 or 1 for a constant


def export_policy(
    model: ModelSource,
    path: str | os.PathLike,
    *,
    overwrite: bool = False,
    custom_objects: dict[str, Any] | None = None,
) -> Path:
    """Write the function from a batch of the env's observations to a batch of actions within the env's bounds.

    Sensors are passed as the env gives them: the file applies any ``VecNormalize`` statistics itself.

    :param model: A model, or the path of a saved model or checkpoint.
    :param path: Ends in ``.pt2`` for ``torch.export``, or in ``.onnx``.
    :param overwrite: Replace an existing file.
    :param custom_objects: As for ``CLAIfO.load``, if ``model`` is a path.
    """
    path = Path(path)
    if path.suffix not in FORMATS or path.is_dir():
        raise ValueError(f"The output must be a file whose name ends in {' or '.join(FORMATS)}, not {str(path)!r}.")
    require_new(path, overwrite, "Pass overwrite=True (--overwrite) or another path.")
    network = PolicyNetwork(load_model(model, custom_objects))
    content = FORMATS[path.suffix].serialize(_trace_network(network), network.metadata)
    with write_atomically(path) as file:
        file.write(content)
    return path


def _trace_network(network: PolicyNetwork) -> ExportedProgram:
    examples = {
        name: torch.zeros(_EXAMPLE_BATCH_SIZE, *entry["shape"], dtype=getattr(torch, entry["dtype"]))
        for name, entry in network.metadata["inputs"].items()
    }
    batch = Dim("batch")
    shapes = {name: {0: batch} for name in examples}
    example, shape = (examples, shapes) if network.metadata["is_dict"] else (examples[PIXELS], shapes[PIXELS])
    program = torch.export.export(network, (example,), dynamic_shapes=(shape,))
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            for node in module.graph.nodes:
                node.meta.pop("stack_trace", None)  # it holds absolute paths
    return program
