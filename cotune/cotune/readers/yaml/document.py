"""YAML files checked against pydantic models, with a line number for each problem."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import EnumType
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args, get_origin

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails

from cotune.graph import limits
from cotune.graph.names import NAME_RULE, is_usable
from cotune.problems import Problems, nearest, not_one_of, quote, read_file

Location = Sequence[str | int]
Parsed = TypeVar("Parsed")
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the model to convert: `no` stays a name, and `010` is ten."""

    yaml_implicit_resolvers: ClassVar = {}  # type: ignore[misc]
    yaml_constructors: ClassVar = {
        tag: yaml.SafeLoader.yaml_constructors[tag]
        for tag in (None, _TAG + "null", _TAG + "str", _TAG + "seq", _TAG + "map")
    }


_Loader.add_implicit_resolver(_TAG + "null", re.compile("(~|null|Null|NULL|)$"), [*"~nN", ""])
_Loader.add_implicit_resolver(_TAG + "merge", re.compile("<<$"), ["<"])


@dataclass(frozen=True)
class _UnknownKey:
    """Takes the place of an unknown key's value, to carry the known keys into pydantic's error."""

    known: tuple[str, ...]


class Section(BaseModel):
    """A mapping in which an unknown key is an error, and a key with no value is left out.

    A value that is one of a few words may be in any letter case.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _mark_unknown_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = {field.alias or name: field.annotation for name, field in cls.model_fields.items()}
        return {
            str(key): _spelt(value, known[key]) if key in known else _UnknownKey(tuple(known))
            for key, value in data.items()
            if value is not None or key not in known
        }


def _spelt(value: object, annotation: object) -> object:
    """The word of a field's type that `value` is, letter case aside. Otherwise `value`."""
    if not isinstance(value, str):
        return value
    return {word.lower(): word for word in _words(annotation)}.get(value.lower(), value)


def _words(annotation: object) -> list[str]:
    if isinstance(annotation, EnumType):
        return [str(member.value) for member in annotation]  # type: ignore[var-annotated]
    if get_origin(annotation) is Literal:
        return [str(word) for word in get_args(annotation)]
    return [word for part in get_args(annotation) for word in _words(part)]


def _check_format(version: int) -> int:
    if version != 1:
        raise ValueError(f"this version of cotune reads format 1, not {version}")
    return version


def _check_name(name: str) -> str:
    if not is_usable(name):
        raise ValueError(f"{quote(name)} must be {NAME_RULE}")
    return name


Format = Annotated[int, AfterValidator(_check_format), WithJsonSchema({"const": 1})]
Name = Annotated[
    str,
    AfterValidator(_check_name),
    WithJsonSchema(
        {"type": ["string", "number"], "minLength": 1, "maxLength": limits.NAME_CHARACTERS}
    ),
]


class Document:
    """A parsed file: its `data`, and the `problems` found in it so far."""

    def __init__(self, path: Path) -> None:
        self.problems = Problems(path)
        content = read_file(path, limits.TEXT_FILE_BYTES)
        try:
            loader = _Loader(content)
            root = loader.get_single_node()
            if not isinstance(root, yaml.MappingNode):
                self.problems.fail("expected `key: value` lines" if root else "the file is empty")
            self._root = root
            self._check_node(root, {})
            self.data = loader.construct_document(root)
        except yaml.MarkedYAMLError as error:
            self._fail_on_syntax(error, content)
        except yaml.reader.ReaderError as error:
            self.problems.fail(f"not UTF-8 text: {error.reason} at position {error.position}")
        except RecursionError:
            self.problems.fail("the YAML is nested too deeply, or an alias contains itself")

    def line(self, location: Location) -> int:
        """The line of the deepest part of `location` that is in the file."""
        node: yaml.Node = self._root
        line = node.start_mark.line
        for part in location:
            if isinstance(node, yaml.MappingNode):
                keyed = {str(key.value): (key, value) for key, value in node.value}
                if part in keyed:
                    key, node = keyed[str(part)]
                    line = key.start_mark.line
            elif isinstance(node, yaml.SequenceNode) and part in range(len(node.value)):
                node = node.value[part]
                line = node.start_mark.line
        return line + 1

    def validate(
        self, model: TypeAdapter[Parsed], data: object, location: Location = (), subject: str = ""
    ) -> Parsed | None:
        """Parses `data`, which is at `location`, or records its problems and returns None."""
        try:
            return model.validate_python(data)
        except ValidationError as failure:
            errors = failure.errors()
        misspelt = {
            (*error["loc"][:-1], nearest(error["loc"][-1], error["input"].known))
            for error in errors
            if isinstance(error["input"], _UnknownKey)
        }
        for error in errors:
            if error["type"] != "missing" or error["loc"] not in misspelt:
                self.problems.add(subject + _explain(error), self.line([*location, *error["loc"]]))
        return None

    def _check_node(self, node: yaml.Node, sizes: dict[yaml.Node, int]) -> int:
        """Records duplicate keys, and returns the node's size with its aliases expanded."""
        if node in sizes:
            return sizes[node]
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
            self._check_keys([key for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
        sizes[node] = 1 + sum(self._check_node(child, sizes) for child in children)
        if sizes[node] > limits.YAML_NODES:
            self.problems.fail(
                f"with aliases expanded there are over {limits.YAML_NODES:,} values, the limit",
                node.start_mark.line + 1,
            )
        return sizes[node]

    def _check_keys(self, keys: list[yaml.ScalarNode]) -> None:
        first_lines: dict[str, int] = {}
        for key in keys:
            line = key.start_mark.line + 1
            if key.value in first_lines:
                first = first_lines[key.value]
                self.problems.add(f"duplicate key {quote(key.value)}, first on line {first}", line)
            first_lines.setdefault(key.value, line)

    def _fail_on_syntax(self, error: yaml.MarkedYAMLError, content: bytes) -> None:
        cause = f"not valid YAML: {error.problem}"
        if error.context and error.context_mark:
            cause += f" ({error.context}, from line {error.context_mark.line + 1})"
        if "'\\t'" in cause:
            cause += "; use spaces in place of tabs"
        if "\u00a0".encode() in content:
            cause += "; the file has no-break spaces, which YAML does not take for spaces"
        self.problems.fail(cause, error.problem_mark.line + 1 if error.problem_mark else 0)


def _explain(error: ErrorDetails) -> str:
    keys = [part for part in error["loc"] if isinstance(part, str)]
    key, value = ".".join(keys), error["input"]
    match error["type"]:
        case "extra_forbidden":
            return not_one_of("key", keys[-1], value.known)
        case "missing":
            return f"{quote(key)} is missing"
        case "literal_error" | "enum":
            return not_one_of(key, value, re.findall("'(.*?)'", error["ctx"]["expected"]))
        case "value_error":
            return f"{key}: {error['ctx']['error']}"
        case "model_type":
            return f"{key} is {quote(value)}; it should be `key: value` pairs"
        case "int_parsing" | "int_type":
            return f"{key} is {quote(value)}; it should be a whole number, in digits only"
        case _:
            return f"{key} is {quote(value)}; {re.sub('^(Input|List|String)', 'it', error['msg'])}"
