"""has_keys.py SAMPLE: the JSON on standard input has every key that the sample has, with a value of the same kind."""

import json
import sys
from pathlib import Path


def paths(value, path=""):
    if isinstance(value, dict):
        return {found for key, each in value.items() for found in paths(each, f"{path}.{key}")}
    if isinstance(value, list):
        return {found for each in value for found in paths(each, f"{path}[]")}
    return {(path, "float" if type(value) is int else type(value).__name__)}


missing = paths(json.loads(Path(sys.argv[1]).read_text())) - paths(json.load(sys.stdin))
assert not missing, sorted(missing)
