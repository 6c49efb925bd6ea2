"""Dataclass fields that declare a hyperparameter once: its default, valid values and documentation."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

#: Takes a hyperparameter's name and value, and raises ``ValueError`` if the value is invalid.
type Validator = Callable[[str, Any], object]


@dataclasses.dataclass(frozen=True)
class Interval:
    """Validates a number from ``low`` to ``high``, inclusive."""

    low: float
    high: float = math.inf
    integer: bool = False
    optional: bool = False

    def __call__(self, name: str, value: Any) -> None:
        if value is None and self.optional:
            return
        is_number = isinstance(value, Integral if self.integer else Real) and not isinstance(value, bool)
        if not is_number or not self.low <= value <= self.high:
            kind = "an integer" if self.integer else "a number"
            raise ValueError(f"{name} must be {kind} from {self.low} to {self.high}, not {value!r}.")


class Choice:
    """Validates one of the listed values."""

    def __init__(self, *values: Any) -> None:
        self.values = values

    def __call__(self, name: str, value: Any) -> None:
        if value not in self.values:
            raise ValueError(f"Unknown {name} {value!r}. Choose from {', '.join(map(str, self.values))}.")


BOOLEAN, OPTIONAL_BOOLEAN = Choice(True, False), Choice(None, True, False)


def check_layer_widths(name: str, value: Any) -> None:
    if not isinstance(value, tuple | list):
        raise ValueError(f"{name} must be a list of layer widths, such as [256, 256], not {value!r}.")
    for width in value:
        Interval(1, 65536, integer=True)(f"Each width in {name}", width)


def make_metadata(validator: Validator | None, description: str) -> dict[str, Any]:
    """For a positional argument, which type checkers recognize only in a direct call of ``dataclasses.field``."""
    return {"validator": validator, "description": description}


def declare(default: Any, validator: Validator | None, description: str) -> Any:
    """A dataclass field. A subclass changes the default by plain assignment, and inherits the rest."""
    return dataclasses.field(default=default, metadata=make_metadata(validator, description))


def get_declarations(cls: type) -> dict[str, Mapping[str, Any]]:
    """The ``validator`` and ``description`` of each hyperparameter of ``cls``, by name."""
    owners = [owner for owner in reversed(cls.__mro__) if dataclasses.is_dataclass(owner)]
    return {field.name: field.metadata for owner in owners for field in dataclasses.fields(owner) if field.metadata}


def check_values(cls: type, values: Mapping[str, Any]) -> None:
    """Validate the entries of ``values`` that are hyperparameters of ``cls``."""
    for name, declaration in get_declarations(cls).items():
        if name in values and declaration["validator"] is not None:
            declaration["validator"](name, values[name])


def document_hyperparameters[T: type](cls: T) -> T:
    """Class decorator that appends a ``:param:`` entry for each hyperparameter to the docstring."""
    entries = (f":param {name}: {entry['description']}" for name, entry in get_declarations(cls).items())
    summary = inspect.cleandoc(cls.__doc__ or "")
    cls.__doc__ = "\n".join([summary if ":param" in summary else f"{summary}\n", *entries])
    return cls
