"""Renames the fields of a stored result, since the names that its type writes need not be those that it reads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema

Schema = dict[str, Any]

_WRITTEN, _READ = "toolhaft-written-as", "toolhaft-read-as"


class _NotingAliases(GenerateJsonSchema):
    """Generates a schema in which each field notes how it is written, and from where it is read."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def model_field_schema(self, schema: Any) -> Schema:
        return super().model_field_schema(schema) | _aliases_of(schema)

    def dataclass_field_schema(self, schema: Any) -> Schema:
        return super().dataclass_field_schema(schema) | _aliases_of(schema)

    def typed_dict_field_schema(self, schema: Any) -> Schema:
        return super().typed_dict_field_schema(schema) | _aliases_of(schema)


def _aliases_of(field: Schema) -> Schema:
    # A validation alias is a name, a list of paths to choose from, or one path.
    read = field.get("validation_alias") or []
    if isinstance(read, str):
        paths = [[read]]
    elif read and isinstance(read[0], list):
        paths = read
    else:
        paths = [read]
    path = next((path for path in paths if all(isinstance(step, str) for step in path)), None)
    return {_WRITTEN: field.get("serialization_alias"), _READ: path}


def renamer(adapter: pydantic.TypeAdapter[Any], by_alias: bool) -> Callable[[Any], Any]:
    """What turns the JSON that `adapter` writes into the JSON that it reads."""
    whole = adapter.json_schema(mode="serialization", by_alias=False, schema_generator=_NotingAliases)
    return lambda value: _Renamer(whole.get("$defs", {}), by_alias).renamed(value, whole)


class _Renamer:
    def __init__(self, definitions: dict[str, Schema], by_alias: bool) -> None:
        self._definitions = definitions
        self._by_alias = by_alias

    def renamed(self, value: Any, schema: Schema | bool) -> Any:
        if not isinstance(value, dict | list):
            return value
        fitting = next((branch for branch in self._branches(schema) if self._fits(value, branch)), None)
        if fitting is None:
            return value
        if isinstance(value, dict):
            return self._renamed_fields(value, fitting)
        leading, rest = fitting.get("prefixItems", []), fitting.get("items", True)
        return [self.renamed(item, leading[at] if at < len(leading) else rest) for at, item in enumerate(value)]

    def _renamed_fields(self, value: dict[str, Any], schema: Schema) -> dict[str, Any]:
        fields = self._fields(schema)
        result: dict[str, Any] = {}
        for key, item in value.items():
            name, field = fields.get(key, (key, {"anyOf": [schema.get("additionalProperties", True)]}))
            *outer, last = field.get(_READ) or [name]
            holder = result
            for step in outer:
                holder = holder.setdefault(step, {})
            holder[last] = self.renamed(item, field)
        return result

    def _fields(self, schema: Schema) -> dict[str, tuple[str, Schema]]:
        """Each field's name and schema, by the key that it is written under."""
        fields = {}
        for name, field in schema.get("properties", {}).items():
            alias = field.get(_WRITTEN) if self._by_alias else None
            fields[alias or name] = name, field
        return fields

    def _branches(self, schema: Schema | bool) -> list[Schema]:
        if isinstance(schema, bool):
            return []
        if "$ref" in schema:
            return self._branches(self._definitions[schema["$ref"].rpartition("/")[2]])
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return [branch for option in options for branch in self._branches(option)]
        return [schema]

    def _fits(self, value: dict[str, Any] | list[Any], schema: Schema) -> bool:
        """Checks only enough to tell a union's members apart: their keys, and a tag."""
        if isinstance(value, list):
            return schema.get("type") == "array"
        fields = self._fields(schema)
        for key, (name, field) in fields.items():
            if key not in value and name in schema.get("required", ()):
                return False
            if key in value and field.get("const", value[key]) != value[key]:
                return False
        is_open = not fields or schema.get("additionalProperties", False) is not False
        return schema.get("type") == "object" and (is_open or value.keys() <= fields.keys())
