"""Convert the JSON trees of earlier formats to the current schema."""

from costtogo._utils.types import JSONObject, JSONValue

_LINEAR_METHOD_KEYS = (
    "features",
    "discount",
    "lam",
    "step",
    "average",
    "intervals",
    "initial",
    "eligibility",
)


def _make_unknown_method(learns_q_function: bool) -> JSONObject:
    """Format 1 stored nothing of a user's method. The base class is enough to compute its values."""
    keys = _LINEAR_METHOD_KEYS if learns_q_function else (*_LINEAR_METHOD_KEYS, "policy", "behaviour")
    return {
        "class": "Control" if learns_q_function else "Prediction",
        "fields": dict.fromkeys(keys),
        "subclass": {"name": "UserMethod", "fields": {}},
    }


def _migrate_format_1(node: JSONValue) -> JSONValue:
    match node:
        case {"basis": features, "space": space, "actions": action_count}:
            fields = {"features": features, "space": space, "actions": action_count}
            return _migrate_format_1({"class": "Basis", "fields": fields})
        case {"class": name, "fields": stored_fields}:
            fields = {key: _migrate_format_1(value) for key, value in stored_fields.items()}
            if name == "Spaces":
                fields |= {"default_policy": None, "action_mask": None}
            if name in ("ValueResult", "neural.FunctionResult"):
                fields["extras"] = {"dict": {}}
                if "function" in fields["algorithm"]:
                    fields["algorithm"] = _make_unknown_method(
                        fields["basis"]["fields"]["actions"] is not None
                    )
            return {"class": name, "fields": fields}
    return node


def migrate_record(node: JSONValue, format_version: int) -> JSONValue:
    """Convert a tree that was written in `format_version` to the current format."""
    return _migrate_format_1(node) if format_version == 1 else node
