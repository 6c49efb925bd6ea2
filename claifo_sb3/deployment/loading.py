"""Loads a saved model with the class that its archive names."""

import os
from typing import Any

from claifo_sb3.algorithms.base import PixelOffPolicyAlgorithm
from claifo_sb3.algorithms.baselines import DisentanGAIL, DrQv2, LAIfO, PatchAIL
from claifo_sb3.algorithms.claifo import CLAIfO
from claifo_sb3.serialization.archive import open_archive

ModelSource = PixelOffPolicyAlgorithm | str | os.PathLike
_ALGORITHMS: dict[str, type[PixelOffPolicyAlgorithm]] = {
    cls.__name__: cls for cls in (CLAIfO, LAIfO, PatchAIL, DisentanGAIL, DrQv2)
}


def load_model(source: ModelSource, custom_objects: dict[str, Any] | None = None) -> PixelOffPolicyAlgorithm:
    """Load the file at ``source`` on the CPU. A model is returned as it is.

    :param custom_objects: As for ``CLAIfO.load``. It also supplies a subclass that saved the file, by its name.
    """
    if not isinstance(source, str | os.PathLike):
        return source
    algorithms = _ALGORITHMS | (custom_objects or {})
    with open_archive(source, kind=None) as archive:
        if archive.kind not in algorithms:
            raise ValueError(
                f"{source} holds a {archive.kind}, which is not one of {', '.join(_ALGORITHMS)}. If it is your "
                "subclass of one, pass the class in custom_objects."
            )
    return algorithms[archive.kind].load(source, device="cpu", custom_objects=custom_objects)
