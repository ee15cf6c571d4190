# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s 300
"""saved_models.py COUNT: a damaged saved model loads, or is refused with `ptoc.Error`.

The checksums are made to fit the damage, so that it reaches the readers behind them.
"""

import copy
import json
import random
import shutil
import sys
from collections import Counter
from pathlib import Path

import ptoc
from ptoc._folder import checksum_of_file, checksum_of_model

sys.path.append(str(Path(__file__).parents[1] / "frontend" / "python" / "Inputs"))
import saved_model

VALUES = [
    None,
    True,
    -1,
    0,
    2**70,
    0.5,
    "",
    "x",
    "\0",
    "npu",
    "dtype",
    "node",
    [],
    [[]],
    [-1],
    ["x", "x"],
    {},
    {"x": 1},
]


def places(node):
    """Every container in a JSON value, with each of its keys."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def damage(tree):
    (container, key), (other, other_key) = random.choices([*places(tree)], k=2)
    if random.random() < 0.2:
        del container[key]
    else:
        container[key] = copy.deepcopy(random.choice([other[other_key], *random.sample(VALUES, 3)]))


def damaged_weights(path):
    """Writes them beside the sound ones, and gives their file's name."""
    contents = path.read_bytes()
    end = 8 + int.from_bytes(contents[:8], "little")
    damage(header := json.loads(contents[8:end]))
    text = json.dumps(header).encode()
    (path := path.with_stem("weights")).write_bytes(len(text).to_bytes(8, "little") + text + contents[end:])
    return path.rename(path.with_stem(f"weights-{checksum_of_file(path)}")).name


saved_model.compiled(ptoc)[1].save("sound")
outcomes = Counter()
for seed in range(int(sys.argv[1])):
    random.seed(seed)
    shutil.rmtree("damaged", ignore_errors=True)
    description = shutil.copytree("sound", Path("damaged")) / "ptoc.json"
    whole = json.loads(description.read_text())
    if random.random() < 0.2:
        whole["model"]["weights"] = damaged_weights(description.with_name(whole["model"]["weights"]))
    else:
        damage(whole["model"])
    description.write_text(json.dumps(whole | {"checksum": checksum_of_model(whole["model"])}))
    try:
        ptoc.load("damaged")
        outcomes["loaded"] += 1
    except ptoc.Error:
        outcomes["refused"] += 1
print(f"{outcomes['loaded']} loaded, {outcomes['refused']} refused")
assert outcomes["loaded"] and outcomes["refused"]
