"""Saving a compiled model with its weights, and calling it in a process that does not have its code."""

import inspect
import os
import platform
import shutil
import types
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ._calls import Current, Model, Variant
from ._capture import is_open
from ._classes import describe_class, restore_class
from ._command import is_intact
from ._declaration import Declaration, paths_of
from ._errors import Error
from ._folder import DESCRIPTION, Adder, checked_file, read_description, write_folder
from ._forms import Builder, name_of
from ._guards import Guards
from ._kernel import Kernel
from ._memory import check_has_values, current_device, moved
from ._objects import Counters, Held
from ._options import Options
from ._program import Constant
from ._results import Results, Structure
from ._state import State, memory_of
from ._strides import channels_last_strides, is_channels_last
from ._tensors import DTYPE_NAMES, read_weights, write_weights
from ._trace import Trace

Parameter = inspect.Parameter


def plain(key: Any) -> Any:
    """A part of a call's key, as nested tuples that JSON can hold."""
    if isinstance(key, tuple | list):
        return tuple(map(plain, key))
    if isinstance(key, torch.device):
        return "device", str(key)
    return name_of(key) if isinstance(key, type) else str(key) if isinstance(key, torch.dtype) else key


def restored(stored: Any, home: torch.device) -> Any:
    """Nested tuples from JSON's lists. Whatever was on an NPU is on `home`."""
    if not isinstance(stored, list):
        return stored
    if len(stored) == 2 and stored[0] == "device" and str(stored[1]).startswith("npu:"):
        return "device", str(home)
    return tuple(restored(each, home) for each in stored)


class Constants(Results):
    def other(self, value: Any) -> Any:
        raise Error(f"the model takes a {type(value).__name__}, which cannot be saved")


class Writer:
    def __init__(self, add: Adder, state: State, options: Options) -> None:
        self.add, self.state, self.options = add, state, options
        self.weights: dict[str, torch.Tensor] = {}
        self.names: dict[Hashable, str] = {}  # of the weights, by `memory_of`
        self.constants = Constants()

    def weight(self, wish: str, tensor: torch.Tensor) -> str:
        """Its name in the file."""
        check_has_values(wish, tensor)
        if tensor.dtype not in DTYPE_NAMES:
            raise Error(f"{wish} is {tensor.dtype}, which cannot be saved")
        if memory_of(tensor) not in self.names:
            name = f"{wish}.{len(self.weights)}" if wish in self.weights else wish
            self.names[memory_of(tensor)], self.weights[name] = name, tensor
        return self.names[memory_of(tensor)]

    def classes(self, classes: Mapping[str, type]) -> dict[str, Any]:
        return {name: describe_class(kind) for name, kind in classes.items()}

    def declaration(self, declared: Declaration) -> dict[str, Any]:
        def leaf(name: str, example: Any, asked: dict[int, Any]) -> dict[str, Any]:
            if not isinstance(example, torch.Tensor):
                return {"name": name, "value": self.constants.describe(example)}
            dims = [[axis, limits(dim)] for axis, dim in asked.items()]
            return {"name": name, "dtype": self.constants.describe(example.dtype), "shape": example.shape, "dims": dims}

        def limits(dim: Any) -> dict[str, Any] | None:
            if not is_open(dim):
                return None
            high = int(dim.max) if dim.max is not None and dim.max < 2**63 else None
            return {"min": int(dim.min or 0), "max": high, "name": getattr(dim, "__name__", None)}

        parameters = declared.signature.parameters.values()
        return {
            "parameters": [[each.name, each.kind.name, each.default is not each.empty] for each in parameters],
            "keywords": declared.keywords,
            "count": declared.count,
            "paths": declared.paths,
            "leaves": [*map(leaf, declared.names, declared.examples, declared.asked)],
            "objects": [*declared.objects],
            "has_objects": declared.has_objects,
        }

    def variant(self, key: Any, variant: Variant) -> dict[str, Any]:
        trace, structure = variant.trace, variant.trace.result_structure
        if variant.has_others:
            raise Error("an object among the arguments holds a function or a module, which cannot be saved")
        weights = {name: self.state.tensors[place] for name, place in trace.places.items()} | trace.constants
        library = trace.kernel.path
        if not is_intact(library):  # it has left the cache
            library = replace(self.options, target=trace.kernel.manifest["target"]).build(trace.source, [])
        results = zip(trace.outputs, trace.result_devices, strict=True)
        return {
            "key": plain(key),
            "program": self.add("kernel.pto", lambda path: path.write_text(trace.source, encoding="utf-8")),
            "library": self.add("kernel.so", lambda path: shutil.copyfile(library, path)),
            "inputs": trace.inputs,
            "weights": {name: self.weight(name, tensor) for name, tensor in weights.items()},
            # A weight that the trace read on the host, and that the kernel changes, must keep its value.
            "fixed": [
                [self.weight("read", self.state.tensors[place]), self.weight("read", value)]
                for place, value in trace.fixed.items()
                if place in trace.places.values()
            ],
            "guards": trace.guards.texts,
            "symbols": trace.guards.dims,
            "counts_from_storage": trace.counts_from_storage,
            "counters": [variant.counters.fixed, variant.counters.groups],
            "results": [
                {"value": self.constants.describe(each.value)}
                if isinstance(each, Constant)
                else {"name": each, "device": plain(device)}
                for each, device in results
            ],
            "form": structure.form,
            "changes": structure.changes,
            "classes": self.classes(structure.classes),
        }


def save(model: Model, options: Options, path: str | os.PathLike[str]) -> None:
    current = model._now()
    variants = [
        (key[0], variant)  # type: ignore[index]
        for key, variants in current.variants.items()
        for variant in variants
        if variant.trace.has_its_values(current.state)
    ]
    if not variants:
        raise Error("the model has changed since it was last traced; call the kernel once before saving it")

    def describe(add: Adder) -> dict[str, Any]:
        writer = Writer(add, current.state, options)
        manifest = variants[0][1].trace.kernel.manifest
        described = {
            "machine": platform.machine(),
            "options": vars(options) | {"target": manifest["target"], "chip": manifest["chip"]},
            "arguments": writer.declaration(model._declared),
            "traces": [writer.variant(*each) for each in variants],
        }
        return described | {
            "classes": writer.classes(writer.constants.classes),
            "weights": add("weights.safetensors", lambda path: write_weights(path, writer.weights)),
            "channels_last": [name for name, weight in writer.weights.items() if is_channels_last(weight)],
        }

    write_folder(Path(path).absolute(), describe)


# Loading


def restore_classes(described: Mapping[str, Any]) -> dict[str, Any]:
    return {name: restore_class(name, each) for name, each in described.items()}


class StoredDeclaration(Declaration):
    def __init__(self, stored: Mapping[str, Any], constants: Builder, home: torch.device) -> None:
        def example(leaf: Mapping[str, Any]) -> Any:
            if "value" in leaf:
                return constants.build(restored(leaf["value"], home))
            return torch.empty(leaf["shape"], dtype=constants.build(tuple(leaf["dtype"])), device="meta")

        def dim(limits: Mapping[str, Any] | None) -> Any:
            name = {"__name__": limits["name"]} if limits and limits["name"] else {}
            return limits and types.SimpleNamespace(min=limits["min"], max=limits["max"], **name)

        self.signature = inspect.Signature(
            [
                Parameter(name, getattr(Parameter, kind), default=None if has_default else Parameter.empty)
                for name, kind, has_default in stored["parameters"]
            ]
        )
        self.keywords, self.count, leaves = stored["keywords"], stored["count"], stored["leaves"]
        self.names, self.examples = [leaf["name"] for leaf in leaves], [*map(example, leaves)]
        self.asked = [{axis: dim(limits) for axis, limits in leaf.get("dims", ())} for leaf in leaves]
        self.objects, self.has_objects = dict.fromkeys(stored["objects"], ("", None)), stored["has_objects"]
        self.paths, self._orders = stored["paths"], {}
        self._is_flat = self.paths == [f"[{at}]" for at in range(self.count)]

    def _has_structure(self, structure: Any) -> bool:
        """The classes of the containers may not be at hand."""
        return bool(paths_of(structure) == self.paths)


class StoredTrace(Trace):
    """`places` are those of the weights in the state, by their names in the file."""

    def __init__(
        self,
        stored: Mapping[str, Any],
        library: Path,
        source: str,
        state: State,
        places: Mapping[str, int],
        constants: Builder,
        home: torch.device,
    ) -> None:
        def value(form: Any) -> Any:
            return constants.build(restored(form, home))

        self._start(Kernel(library), source)
        self.inputs, self.counts_from_storage = stored["inputs"], stored["counts_from_storage"]
        self.outputs = [
            Constant(value(each["value"])) if "value" in each else each["name"] for each in stored["results"]
        ]
        self.result_devices = [value(each.get("device")) for each in stored["results"]]
        self.result_structure = Structure(
            restored(stored["form"], home), restore_classes(stored["classes"]), restored(stored["changes"], home)
        )
        self.guards = Guards(stored["guards"], stored["symbols"])
        self.places, self.constants = {name: places[own] for name, own in stored["weights"].items()}, {}
        self.fixed = {places[name]: state.tensors[places[read]] for name, read in stored["fixed"]}


class StoredModel(Model):
    """It cannot be traced again, so it takes only the calls for which one of the saved traces holds."""

    def __init__(self, folder: Path, stored: Mapping[str, Any]) -> None:
        self._options = Options(**stored["options"])
        home = current_device("npu" if self._options.target == "npu" else "cpu")
        constants = Builder(restore_classes(stored["classes"]), [])
        super().__init__(StoredDeclaration(stored["arguments"], constants, home), home)

        weights = read_weights(checked_file(folder, stored["weights"]))
        for name, weight in weights.items():
            if name in stored["channels_last"]:
                strides = channels_last_strides(weight.shape)
                weight = weight.new_empty_strided(weight.shape, strides).copy_(weight)
            weights[name] = moved(name, weight, home)
        state = State.of_tensors(weights.values())
        places = {name: state.places[memory_of(weight)] for name, weight in weights.items()}

        self._current = Current(state, None, {})
        for each in stored["traces"]:
            source = checked_file(folder, each["program"]).read_text(encoding="utf-8")
            if stored["machine"] == platform.machine() and (folder / each["library"]).exists():
                library = checked_file(folder, each["library"])
            else:
                library = self._options.build(source, [])
            trace = StoredTrace(each, library, source, state, places, constants, home)
            variants = self._current.variants.setdefault((restored(each["key"], home), None), [])
            variants.append(Variant(trace, Counters(*restored(each["counters"], home))))
        self._take_first(next(iter(self._current.variants.values()))[0].trace)

    def save(self, path: str | os.PathLike[str]) -> None:
        save(self, self._options, path)

    def _key(self, leaves: Sequence[Any], held: Held | None) -> Hashable:
        """Classes count by their names."""
        return plain(self._key_of_data(leaves, held)), None

    def _trace_again(self, leaves: list[Any], held: Held | None) -> Variant:
        is_known = self._key(leaves, held) in self._now().variants
        what = "sizes or counts" if is_known else "types, devices, strides, objects or modes"
        raise Error(
            f"the saved model has no kernel for the {what} of this call, and cannot be traced again; "
            "make such a call before saving it"
        )


def load_folder(folder: Path) -> StoredModel:
    stored = read_description(folder)
    try:
        with torch.inference_mode(False):
            return StoredModel(folder, stored)
    except (LookupError, TypeError, ValueError, AttributeError, SyntaxError, StopIteration, RuntimeError) as error:
        raise Error(f"cannot load what {folder / DESCRIPTION} describes: {error!r}") from error
