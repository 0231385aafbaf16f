"""The schema of saved objects.

A class that can be saved declares a *record*: a stored name and stored keys, which never change when its Python
names do. An object is encoded as a JSON tree whose nodes point to arrays. Decoding builds only declared
classes, so a file cannot run code. docs/files.md describes the nodes.
"""

import dataclasses
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse

from costtogo._utils.types import Array, JSONObject, JSONValue
from costtogo.core.archives import make_header, write_archive
from costtogo.errors import InputError

RECORD_FORMAT = 2
_SPARSE_ARRAY_NAMES = ("data", "indices", "indptr")


class RecordSchema(NamedTuple):
    name: str
    cls: type
    attributes: dict[str, str]  #: the Python attribute of each stored key
    function_keys: tuple[str, ...]  #: keys whose Python function the record cannot do without


_SCHEMAS_BY_NAME: dict[str, RecordSchema] = {}
_SCHEMAS_BY_CLASS: dict[type, RecordSchema] = {}


def _find_schema(cls: type) -> RecordSchema | None:
    """Return the schema of `cls`, or of its nearest base class that has one."""
    return next((_SCHEMAS_BY_CLASS[base] for base in cls.__mro__ if base in _SCHEMAS_BY_CLASS), None)


def declare_record[T: type](
    name: str, *keys: str, renamed: Mapping[str, str] | None = None, function_keys: tuple[str, ...] = ()
) -> Callable[[T], T]:
    """Decorate a class with its schema. It inherits the keys of its base classes.

    A dataclass must declare every field, and is restored without running its checks. Any other class is
    restored by calling it with the stored values, in the order of `keys`.

    Args:
        name: The record's name in files.
        *keys: The stored keys. Adding or changing one needs a migration in `core/migrations.py`.
        renamed: The Python attribute of each key that differs from it.
        function_keys: Keys at which a function, which is never stored, must be passed again on loading.
    """

    def register_class(cls: T) -> T:
        bases = [_SCHEMAS_BY_CLASS[base] for base in reversed(cls.__mro__) if base in _SCHEMAS_BY_CLASS]
        attributes = {key: attribute for base in bases for key, attribute in base.attributes.items()}
        attributes |= {key: (renamed or {}).get(key, key) for key in keys}
        if dataclasses.is_dataclass(cls):
            mismatches = {field.name for field in dataclasses.fields(cls)} ^ set(attributes.values())
            if mismatches:
                raise TypeError(
                    f"the record {name!r} and its class differ in the fields {sorted(mismatches)}"
                )
        inherited_function_keys = tuple(key for base in bases for key in base.function_keys)
        schema = RecordSchema(name, cls, attributes, function_keys + inherited_function_keys)
        _SCHEMAS_BY_NAME[name] = schema
        _SCHEMAS_BY_CLASS[cls] = schema
        return cls

    return register_class


def find_record_class(name: str) -> type | None:
    """Return the class with this record name, if its module has been imported."""
    schema = _SCHEMAS_BY_NAME.get(name)
    return schema.cls if schema else None


class RestoredSubclass:
    """Marks a class that has the name and the fields of a user's saved subclass, but none of its code."""


class Encoder:
    """Converts objects to JSON trees, and collects their arrays."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def encode_value(self, value: object, path: str = "") -> JSONValue:
        """Return the node for `value`. Its arrays are named after `path`."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, bool | int | str | None) or (isinstance(value, float) and math.isfinite(value)):
            return value
        schema = _find_schema(type(value))
        if schema:
            return self._encode_record(value, schema, path)
        if isinstance(value, tuple | list):
            items = [self.encode_value(item, f"{path}.{index}") for index, item in enumerate(value)]
            return {"tuple" if isinstance(value, tuple) else "list": items}
        if isinstance(value, dict):
            return {"dict": self._encode_fields(value, path)}
        if scipy.sparse.issparse(value):
            matrix = scipy.sparse.csr_array(value)
            arrays = (matrix.data, matrix.indices, matrix.indptr)
            self.arrays |= {
                f"{path}.{name}": array for name, array in zip(_SPARSE_ARRAY_NAMES, arrays, strict=True)
            }
            return {"sparse": path, "shape": list(matrix.shape)}
        if callable(value):
            return {"function": path}
        array = np.asarray(value)
        if array.dtype == object:
            raise InputError(
                f"cannot save {path}: expected numbers, text or arrays, got {type(value).__name__}"
            )
        self.arrays[path] = array
        return {"array": path}

    def _encode_fields(self, fields: Mapping[str, object], path: str) -> JSONObject:
        if not all(isinstance(key, str) for key in fields):
            raise InputError(f"cannot save {path}: the keys of a dict must be strings")
        return {key: self.encode_value(value, f"{path}.{key}".lstrip(".")) for key, value in fields.items()}

    def _encode_record(self, record: object, schema: RecordSchema, path: str) -> JSONObject:
        fields = {key: getattr(record, attribute) for key, attribute in schema.attributes.items()}
        node: JSONObject = {"class": schema.name, "fields": self._encode_fields(fields, path)}
        if type(record) is not schema.cls and dataclasses.is_dataclass(record):
            names = [field.name for field in dataclasses.fields(record)]
            own_fields = {
                name: getattr(record, name) for name in names if name not in schema.attributes.values()
            }
            node["subclass"] = {
                "name": type(record).__name__,
                "fields": self._encode_fields(own_fields, path),
            }
        return node


@dataclasses.dataclass
class Decoder:
    """Rebuilds objects from JSON trees."""

    arrays: Mapping[str, Array]
    function: object = None  #: takes the position of every function that was not stored

    def decode_node(self, node: JSONValue) -> object:
        """Return the value that `node` encodes."""
        match node:
            case {"class": _}:
                return self._decode_record(node)
            case {"tuple": items}:
                return tuple(map(self.decode_node, items))
            case {"list": items}:
                return list(map(self.decode_node, items))
            case {"dict": items}:
                return {key: self.decode_node(item) for key, item in items.items()}
            case {"array": path}:
                return self.arrays[path][()]
            case {"sparse": path, "shape": shape}:
                arrays = tuple(self.arrays[f"{path}.{name}"] for name in _SPARSE_ARRAY_NAMES)
                matrix = scipy.sparse.csr_array(arrays, tuple(shape))
                matrix.check_format()
                return matrix
            case {"function": _}:
                return self.function
            case dict() | list():
                raise ValueError(f"unknown node {node!r}")
        return node

    def _decode_record(self, node: JSONObject) -> object:
        schema = _SCHEMAS_BY_NAME[node["class"]]
        stored = node["fields"]
        mismatches = stored.keys() ^ schema.attributes.keys()
        if mismatches:
            raise InputError(
                f"the saved {schema.name} has missing or unknown fields: {', '.join(sorted(mismatches))}"
            )
        for key in schema.function_keys:
            if isinstance(stored[key], dict) and "function" in stored[key] and self.function is None:
                raise InputError(
                    "the result needs its Python function; pass it again, as load(path, features=f)"
                )
        values = {attribute: self.decode_node(stored[key]) for key, attribute in schema.attributes.items()}
        cls = schema.cls
        if not dataclasses.is_dataclass(cls):
            return cls(*values.values())
        if "subclass" in node:
            own_fields = node["subclass"]["fields"]
            values |= {name: self.decode_node(value) for name, value in own_fields.items()}
            cls = dataclasses.make_dataclass(
                node["subclass"]["name"],
                own_fields,
                bases=(cls, RestoredSubclass),
                frozen=True,
                eq=False,
                kw_only=True,
            )
        record: object = object.__new__(
            cls
        )  # the constructor's checks would refuse a function that is now None
        for attribute, value in values.items():
            object.__setattr__(record, attribute, value)
        return record


def save_record(record: object, path: str | Path) -> None:
    """Write an object of a declared class as one .npz file, which `costtogo.load` opens."""
    encoder = Encoder()
    header = make_header(RECORD_FORMAT, result=encoder.encode_value(record))
    arrays = {"header": np.array(json.dumps(header, allow_nan=False)), **encoder.arrays}
    write_archive(path, arrays, is_compressed=True)
