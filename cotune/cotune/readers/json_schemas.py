"""JSON Schemas of the network and board files, made from the models that read them.

python -m cotune.readers.json_schemas docs/schemas
"""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from cotune.graph import limits
from cotune.readers.boards import BoardFile
from cotune.readers.yaml.schema import LAYER_TYPES, NetworkFile
from cotune.writing.files import write_files

Schema = dict[str, Any]


class _Plain(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def network_schema() -> Schema:
    """A layer's `type` chooses its keys, so that an editor reports a mistake once."""
    schema = NetworkFile.model_json_schema(schema_generator=_Plain)
    choices = []
    for type, model in LAYER_TYPES.items():
        layer = model.json_schema(schema_generator=_Plain)
        schema["$defs"] |= layer.pop("$defs") | {layer["title"]: layer}
        condition = {"properties": {"type": {"const": type}}, "required": ["type"]}
        choices.append({"if": condition, "then": {"$ref": f"#/$defs/{layer['title']}"}})
    typed = {"type": "object", "properties": {"type": {"enum": [*LAYER_TYPES]}}}
    schema["properties"]["layers"] |= {
        "minItems": 1,
        "maxItems": limits.LAYERS,
        "items": typed | {"required": ["type"], "allOf": choices},
    }
    return _titled("cotune network", schema)


def board_schema() -> Schema:
    return _titled("cotune board", BoardFile.model_json_schema(schema_generator=_Plain))


def _titled(title: str, schema: Schema) -> Schema:
    return {"$schema": _Plain.schema_dialect} | schema | {"title": title}


def write_schemas(folder: Path) -> None:
    for name, schema in (("network", network_schema()), ("board", board_schema())):
        text = json.dumps(schema, indent=2) + "\n"
        write_files({folder / f"{name}.schema.json": text.encode()})


if __name__ == "__main__":
    write_schemas(Path(sys.argv[1]))
