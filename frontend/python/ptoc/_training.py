"""ptoc.compile(grad=True). AOTAutograd traces both passes and joins them to autograd, and ptoc compiles each."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch._export.non_strict_utils import _NonStrictTorchFunctionHandler
from torch._functorch import config
from torch._functorch.aot_autograd import aot_module_simplified
from torch._guards import TracingContext, tracing
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule
from torch.utils import _pytree as pytree

from ._calls import autocast_types
from ._capture import TRACING, Function, in_own_thread
from ._declaration import Declaration
from ._differentiable import register_differentiable
from ._errors import Error, Untraceable, warn
from ._memory import is_addressable
from ._model import MOST_KEYS
from ._open_axes import OpenAxes, Places, open_places
from ._part import Part
from ._partition import partition
from ._progress import progress
from ._results import flatten_result
from ._saving import split_passes
from ._state import State, exactly
from ._substitution import substituted
from ._unknowns import fixes_a_symbol
from ._watch import python_values, warn_of_change


class Pass:
    """The forward or the backward graph. It is compiled once the tracer has finished."""

    def __init__(self) -> None:
        self.graph: Any = None
        self.source = ""

    def take(self, gm: GraphModule, example_inputs: Any) -> Any:
        self.graph = gm
        return make_boxed_func(lambda *arguments: self.graph(*arguments))

    def compile(self, options: Mapping[str, Any]) -> None:
        if self.graph is not None:
            self.graph = partition(self.graph, options, is_strict=True)
            self.source = "\n".join(each.prepare() for each in self.graph.children() if isinstance(each, Part))


def distinct(tensors: Sequence[Any]) -> list[torch.Tensor]:
    return [*{id(each): each for each in tensors if isinstance(each, torch.Tensor)}.values()]


def key_of(leaves: Sequence[Any], state: State, places: Places) -> Hashable:
    """All that a trace depends on, except the sizes in these places."""
    open_axes = {(id(leaves[at]), axis) for at, axis in places}
    have_some = {id(leaves[at]) for at, _ in places}
    objects: dict[int, int] = {}
    storages: dict[Hashable, tuple[int, int]] = {}

    def describe(leaf: Any) -> Hashable:
        if not isinstance(leaf, torch.Tensor):
            return exactly(leaf)
        if leaf.layout != torch.strided or leaf.is_nested:
            return None
        if is_addressable(leaf):
            here = len(storages), int(leaf.storage_offset())
            storage, offset = storages.setdefault(leaf.untyped_storage()._cdata, here)
            memory: Hashable = storage, here[1] - offset
        else:
            memory = type(leaf), getattr(leaf, "_spec", None)  # a DTensor's placement
        sizes: Hashable = leaf.shape, leaf.stride()
        if id(leaf) in have_some:
            sizes = tuple(None if (id(leaf), axis) in open_axes else size for axis, size in enumerate(leaf.shape))
        layout = sizes, leaf.dtype, leaf.device
        return objects.setdefault(id(leaf), len(objects)), memory, layout, leaf.requires_grad

    modes = torch.is_grad_enabled(), autocast_types(), torch.get_default_dtype()
    return state.key, tuple(map(describe, [*leaves, *state.mentions])), modes


class Step:
    """Both passes, for one key and the sizes that it `accepts`.

    Its inputs are the distinct tensors among the arguments and the model's state.
    """

    def __init__(
        self, declared: Declaration, leaves: Sequence[Any], state: State, options: Mapping[str, Any], axes: OpenAxes
    ) -> None:
        self.forward, self.backward = Pass(), Pass()
        self.constants: dict[int, Any] = {}  # the leaves of the result that are no tensors, by place
        self.structure: Any = None
        self.result_count = 0
        self.updated: list[int] = []  # places among the inputs
        self.changed: str | None = None
        has_gradients, autocasts = torch.is_grad_enabled(), autocast_types()

        def work() -> Any:
            with ExitStack() as modes:
                for kind, dtype in autocasts:
                    modes.enter_context(torch.autocast(kind, dtype))
                with TRACING, torch.set_grad_enabled(has_gradients), warnings.catch_warnings():
                    warnings.filterwarnings("ignore", category=FutureWarning)  # of PyTorch's own use of itself
                    return self._trace(declared, [leaves, state], axes)

        try:
            with progress("ptoc: tracing the forward and the backward pass"):
                self.function = in_own_thread(work)
        except Exception as error:
            raise Untraceable(f"AOTAutograd cannot trace the model: {error}") from error
        warn_of_change(self.changed)
        self.forward.compile(options)
        self.backward.compile(options)
        self.accepts = axes.acceptor()

    def _trace(self, declared: Declaration, examples: list[Any], axes: OpenAxes) -> Any:
        """`examples` holds the leaves and the state. It is emptied, so that the result keeps neither alive."""

        def flat(*given: torch.Tensor) -> list[torch.Tensor]:
            leaves, state = examples
            stand_ins = dict(zip(map(id, distinct([*leaves, *state.mentions])), given, strict=True))
            arguments = pytree.tree_unflatten([stand_ins.get(id(each), each) for each in leaves], declared.structure)
            versions = [each._version for each in given]
            # The handler makes torch.distributed's collectives functional, as it does for torch.export.
            with _NonStrictTorchFunctionHandler(), substituted(state.modules(), stand_ins):
                before = python_values(declared.model, arguments)
                results, self.structure = flatten_result(declared.model(*arguments))
                self.changed = before.change_to(python_values(declared.model, arguments))
            self.updated = [at for at, each in enumerate(given) if each._version != versions[at]]
            self.constants = {at: each for at, each in enumerate(results) if not torch.is_tensor(each)}
            self.result_count = len(results) - len(self.constants)
            for each in self.constants.values():
                if not isinstance(each, int | float | str | None):
                    raise Error(f"it returns a {type(each).__name__}")
            return [each for each in results if torch.is_tensor(each)]

        module: Any = Function(flat)
        context: Any = TracingContext(FakeTensorMode(shape_env=axes.environment, static_shapes=True))
        at_once = config.patch(force_non_lazy_backward_lowering=True)
        with at_once, tracing(context), torch.compiler._compile_session_context():
            function = aot_module_simplified(
                module,
                [axes.stand_in(each, context.fake_mode) for each in distinct([*examples[0], *examples[1].mentions])],
                self.forward.take,
                self.backward.take,
                split_passes,
                keep_inference_input_mutations=True,
                ignore_shape_env=True,
            )
        context.fw_metadata.bw_donated_idxs = []  # no kernel overwrites what is saved, so retain_graph is safe
        examples.clear()
        return function

    def __call__(self, leaves: Sequence[Any], state: State) -> list[Any]:
        """The leaves of the result."""
        results = [*self.function(*distinct([*leaves, *state.mentions]))]
        for at, constant in self.constants.items():
            results.insert(at, constant)
        return results


class TrainableModel(torch.nn.Module):
    """A module whose parameters are the model's. `source` and `backward_source` are those of the first trace."""

    def __init__(self, model: Any, declared: Declaration, leaves: list[Any], options: Mapping[str, Any]) -> None:
        super().__init__()
        self.module, self._declared, self._options = model, declared, options
        self.training = getattr(model, "training", True)
        self._steps: dict[Hashable, list[Step]] = {}
        self._is_general = True
        with torch.enable_grad():
            first = self._step_for(leaves, State(declared.model))
        self.source, self.backward_source = first.forward.source, first.backward.source
        self._result_count, self._updates = first.result_count, bool(first.updated)
        self._updates_arguments = any(at < len(distinct(leaves)) for at in first.updated)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        results, structure = self._call(self._declared.leaves_of(arguments, keywords))
        return structure.build(results)

    def _call(self, leaves: list[Any]) -> tuple[list[Any], Any]:
        leaves, state = self._declared.checked(leaves), State(self._declared.model)
        step = self._step_for(leaves, state)
        return step(leaves, state), step.structure

    def _step_for(self, leaves: list[Any], state: State) -> Step:
        places = open_places(leaves, self._declared.asked, state.mentions)
        key = key_of(leaves, state, places)
        for step in self._steps.get(key, ()):
            if step.accepts(leaves):
                return step
        step = self._new_step(leaves, state, places)
        self._steps[key] = [step, *self._steps.get(key, ())][:MOST_KEYS]
        if len(self._steps) > MOST_KEYS:
            del self._steps[next(iter(self._steps))]
        return step

    def _new_step(self, leaves: list[Any], state: State, places: Places) -> Step:
        def trace(is_general: bool) -> Step:
            axes = OpenAxes(places, leaves, self._declared.asked, is_general)
            step = Step(self._declared, leaves, state, self._options, axes)
            if fixes_a_symbol(axes.environment):
                warn("ptoc compiles this model anew for each size, since it fixes an open one, as len() and int() do")
            return step

        if not (places and self._is_general):
            return trace(False)
        try:
            return trace(True)
        except Error as error:  # some models trace only with fixed sizes
            step, self._is_general = trace(False), False
            warn(f"ptoc compiles this model anew for each size, since it cannot for all at once: {error}")
            return step

    def save(self, path: Any) -> None:
        raise Error("a model that is compiled with grad=True cannot be saved; compile it without")

    def register(self, name: str) -> Any:
        """Makes it the operator `torch.ops.NAMESPACE.NAME`, through which autograd passes."""
        if self._updates_arguments:
            raise Error("autograd cannot pass through an operator that updates its arguments")

        def run(*tensors: torch.Tensor) -> list[torch.Tensor]:
            return [*filter(torch.is_tensor, self._call(self._declared.with_tensors(tensors))[0])]

        return register_differentiable(name, run, self._declared, self._result_count, self._updates)
