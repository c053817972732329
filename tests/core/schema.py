"""The published JSON Schema, as a validator."""

import json
from importlib import resources

from jsonschema import Draft202012Validator

SCHEMA = json.loads((resources.files("unhang.resources") / "report.schema.json").read_bytes())
VALIDATOR = Draft202012Validator(SCHEMA)


def valid(report):
    """Returns the parsed JSON of a report, which must fit the schema."""
    VALIDATOR.validate(report)
    return report
