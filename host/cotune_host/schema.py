"""Dataclasses from JSON values, checked against their annotations."""

import dataclasses
import typing
from typing import Any, Type, TypeVar, Union

T = TypeVar("T")


def parse(kind: Type[T], value: Any, where: str) -> T:
    """Raises `ValueError`, naming the field, if `value` is no `kind`. Unknown keys are ignored."""
    return typing.cast(T, _convert(kind, value, where))


def _convert(kind: Any, value: Any, where: str) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Union:  # Optional
        return None if value is None else _convert(arguments[0], value, where)
    if origin is tuple:
        items = enumerate(_expect(list, value, where))
        return tuple(_convert(arguments[0], item, f"{where}[{index}]") for index, item in items)
    if origin is dict:
        pairs = _expect(dict, value, where).items()
        return {key: _convert(arguments[1], item, f"{where}.{key}") for key, item in pairs}
    if dataclasses.is_dataclass(kind):
        return _record(kind, _expect(dict, value, where), where)
    if kind is float and type(value) is int:
        return value
    return _expect(kind, value, where)


def _record(kind: Any, values: dict, where: str) -> Any:
    converted = {}
    for field in dataclasses.fields(kind):
        if field.name in values:
            converted[field.name] = _convert(
                field.type, values[field.name], f"{where}.{field.name}"
            )
        elif field.default is dataclasses.MISSING:
            raise ValueError(f"{where}.{field.name} is missing")
    return kind(**converted)


def _expect(kind: type, value: Any, where: str) -> Any:
    if type(value) is not kind:
        raise ValueError(f"{where} is {value!r:.40}; it must be of type {kind.__name__}")
    return value
