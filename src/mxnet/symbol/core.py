"""The Symbol class."""

import functools
import operator
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NoReturn

from mxnet._operators.calls import CallForm
from mxnet._operators.methods import add_methods
from mxnet._operators.splitting import split_attributes
from mxnet._stubs import SymbolMethods
from mxnet.base import NotImplementedForSymbol
from mxnet.context import Context, current_context
from mxnet.ndarray import NDArray
from mxnet.symbol import attributes, composition, inference, serialization
from mxnet.symbol.arithmetic import Arithmetic, Spelling
from mxnet.symbol.backends import for_backend
from mxnet.symbol.base import SymbolBase
from mxnet.symbol.creation import new_operator
from mxnet.symbol.execution.binding import Sharing, bind, simple_bind
from mxnet.symbol.execution.executor import Executor
from mxnet.symbol.inference import Inferred
from mxnet.symbol.lowering import lower
from mxnet.symbol.nodes import (
    Output,
    SymbolNode,
    ordered,
)
from remx.core.errors import MXNetError
from remx.formats.files.atomic import atomic_write
from remx.graph.op import Mode, Op, find_op
from remx.graph.program import Program


class Symbol(SymbolMethods, Arithmetic, SymbolBase):
    """One or more outputs of a graph of operators. It holds no data until it is bound."""

    # Where pickles look for it.
    __module__ = "mxnet.symbol.symbol"
    __slots__ = ()
    _is_numpy = False
    # The subclass for `mx.sym.np`, which enters itself where it is defined.
    _numpy_class: ClassVar[type["Symbol"]]

    @staticmethod
    def _like(heads: Sequence[Output]) -> Any:
        """An operator's result, which is of the kind of its first input: classic or NumPy's."""
        return Symbol(heads)

    def _apply(self, spelling: Spelling, *others: Any, **settings: Any) -> "Symbol":
        inputs = [only_output(x, spelling.operator) for x in (self, *others)]
        node = new_operator(find_op(spelling.operator), spelling.hint, inputs, {}, settings)
        return self._like(node.outputs())

    def _only_node(self) -> SymbolNode | None:
        node = self._heads[0][0]
        return node if all(other is node for other, _ in self._heads) else None

    # --- outputs ---

    @property
    def name(self) -> str | None:
        """The name of the node that gives the outputs; None for a group of several nodes."""
        node = self._only_node()
        return None if node is None else node.name

    def __repr__(self) -> str:
        group = f"group [{', '.join(node.name for node, _ in self._heads)}]"
        return f"<{type(self).__name__} {group if self.name is None else self.name}>"

    def __len__(self) -> int:
        return len(self._heads)

    def __iter__(self) -> Iterator["Symbol"]:
        return (Symbol((head,)) for head in self._heads)

    def __getitem__(self, index: int | str | slice) -> "Symbol":
        """An output by its position or name, or a group of them by a slice."""
        if isinstance(index, slice):
            if not self._heads[index]:
                raise IndexError(f"{index} selects none of the symbol's {len(self)} outputs")
            return Symbol(self._heads[index])
        if isinstance(index, str):
            names = self.list_outputs()
            if names.count(index) != 1:
                raise ValueError(f"the symbol has {names.count(index)} outputs named {index!r}")
            index = names.index(index)
        try:
            return Symbol((self._heads[operator.index(index)],))
        except TypeError:
            raise TypeError(
                f"indexing a Symbol chooses among its outputs, which {index!r} cannot do; "
                "for elements use slice or slice_axis"
            ) from None
        except IndexError:
            raise IndexError(f"the symbol has {len(self)} outputs, so none is {index}") from None

    def get_internals(self) -> "Symbol":
        """A group of every variable and every operator's outputs."""
        return Symbol([output for node in ordered(self._heads) for output in node.outputs()])

    def get_children(self) -> "Symbol | None":
        """A group of the inputs of the nodes that give the outputs, or None if there are none."""
        nodes = dict.fromkeys(node for node, _ in self._heads)
        children = [output for node in nodes for output in node.inputs]
        return Symbol(children) if children else None

    # --- fluent methods that differ from their operator's function ---

    def astype(self, dtype: Any, copy: bool = True, **kwargs: Any) -> "Symbol":
        """The values in another dtype."""
        return _operator("cast")(self, dtype, **kwargs)

    # `inplace` lets an array's result share its memory; in a graph the compiler decides that.

    def flatten(self, inplace: bool = False, **kwargs: Any) -> "Symbol":
        """A matrix with a row for each index of the first axis."""
        return _operator("flatten")(self, **kwargs)

    def expand_dims(self, axis: int, inplace: bool = False, **kwargs: Any) -> "Symbol":
        """With a new axis of length 1."""
        return _operator("expand_dims")(self, axis, **kwargs)

    def squeeze(self, axis: Any = None, inplace: bool = False, **kwargs: Any) -> "Symbol":
        """Without the given axes of length 1, or without all such."""
        return _operator("squeeze")(self, axis, **kwargs)

    def split_v2(
        self, indices_or_sections: int | Sequence[int], axis: int = 0, squeeze_axis: bool = False
    ) -> "Symbol":
        """Parts along an axis: this many equal ones, or those between the given positions."""
        where = split_attributes(indices_or_sections)
        return _operator("_split_v2")(self, axis=axis, squeeze_axis=squeeze_axis, **where)

    # --- attributes ---

    def attr(self, key: str) -> str | None:
        """An attribute of the output's node, or None."""
        node = self._only_node()
        if node is None:
            return None
        built_in = {"name": node.name, "op_name": "null" if node.op is None else node.op.title()}
        return (attributes.shown(node) | built_in).get(key)

    def list_attr(self, recursive: bool = False) -> dict[str, str]:
        """All attributes of the first output's node."""
        if recursive:
            raise DeprecationWarning("list_attr(recursive=True) is gone; use attr_dict()")
        return attributes.shown(self._heads[0][0])

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """The attributes of every node that has any, by its name."""
        found: dict[str, dict[str, str]] = {}
        for node in ordered(self._heads):
            if shown := attributes.shown(node):
                found.setdefault(node.name, {}).update(shown)
        return found

    def _set_attr(self, **kwargs: str) -> None:
        node = self._only_node()
        if node is None:
            raise MXNetError("attributes can be set on one node, but not on a group")
        attributes.update(node, kwargs)

    # --- composition and copies ---

    def __call__(self, *args: "Symbol", **kwargs: Any) -> "Symbol":
        """A copy in which the given symbols replace variables. `name` renames the last node."""
        result = self.__copy__()
        result._compose(*args, **kwargs)
        return result

    def _compose(self, *args: "Symbol", name: str | None = None, **kwargs: "Symbol") -> None:
        if args and kwargs:
            raise TypeError("give a symbol its inputs either by position or by name, not both")
        positional = [only_output(x, "composition") for x in args]
        named = {key: only_output(x, "composition") for key, x in kwargs.items()}
        last = self._heads[0][0]
        if composition.is_unconnected(last):
            last.name = name or last.name
            composition.connect(last, positional, named)
            return
        self._heads = composition.substitute(self._heads, positional, named)
        last.name = name or last.name

    def __deepcopy__(self, _: Any) -> "Symbol":
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (None,), self.__getstate__()

    def __getstate__(self) -> dict[str, str | None]:
        return {"handle": self.tojson(remove_amp_cast=False) if self._heads else None}

    def __setstate__(self, state: Mapping[str, str | None]) -> None:
        self._heads = () if state["handle"] is None else serialization.from_json(state["handle"])

    def as_nd_ndarray(self) -> "Symbol":
        """The symbol itself."""
        return self

    def as_np_ndarray(self) -> Any:
        """The same outputs as a symbol of `mx.sym.np`, which behaves like a NumPy array."""
        return self._numpy_class(self._heads)

    def get_backend_symbol(self, backend: str) -> "Symbol":
        """The graph with the fused nodes of "MKLDNN" or "MKLDNN_QUANTIZE", for prediction.

        Quantization works on those. In float32 they gain nothing: every graph is fused when bound.
        """
        return self._like(for_backend(self._heads, backend))

    def optimize_for(
        self,
        backend: str,
        args: Any = None,
        aux: Any = None,
        ctx: Context | None = None,
        shape_dict: Any = None,
        type_dict: Any = None,
        stype_dict: Any = None,
        skip_infer: bool = False,
        **kwargs: Any,
    ) -> "Symbol":
        """Like `get_backend_symbol`. The other arguments are hints that the compiler does not need."""
        return self.get_backend_symbol(backend)

    # --- inference ---

    def infer_shape(self, *args: Any, **kwargs: Any) -> Inferred:
        """The shapes of the arguments, outputs and auxiliary states that follow from those given.

        If some remain unknown, it warns and returns three Nones.
        """
        return inference.infer_shape(self, False, args, kwargs)

    def infer_shape_partial(self, *args: Any, **kwargs: Any) -> Inferred:
        """Like `infer_shape`, with () and 0 for what is unknown, or None and -1 under np_shape."""
        return inference.infer_shape(self, True, args, kwargs)

    def infer_type(self, *args: Any, **kwargs: Any) -> Inferred:
        """The same as `infer_shape`, for dtypes."""
        return inference.infer_type(self, False, args, kwargs)

    def infer_type_partial(self, *args: Any, **kwargs: Any) -> Inferred:
        """Like `infer_type`, with None for what is unknown."""
        return inference.infer_type(self, True, args, kwargs)

    # --- text ---

    def tojson(self, remove_amp_cast: bool = True) -> str:
        """The graph in MXNet's format, by default without the casts of mixed precision."""
        return serialization.to_json(self._heads, remove_amp_cast)

    def save(self, fname: str | os.PathLike[str], remove_amp_cast: bool = True) -> None:
        """Write `tojson()` to a file, which `mx.sym.load` reads."""
        if not isinstance(fname, str | os.PathLike):
            raise TypeError(f"fname must be a path, not {fname!r}")
        contents = self.tojson(remove_amp_cast).encode()
        with atomic_write(fname) as file:
            file.write(contents)

    # --- running ---

    def _program(self, mode: Mode) -> Program:
        return lower(self, mode)

    def bind(
        self,
        ctx: Context,
        args: Any,
        args_grad: Any = None,
        grad_req: Any = "write",
        aux_states: Any = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_exec: Executor | None = None,
    ) -> Executor:
        """An Executor that works on these arrays, each given as a list or as a dict by name.

        `grad_req` is "write", "add" or "null", for all arguments or in a list or dict. An argument
        without an array in `args_grad` gets no gradient.
        """
        return bind(self, ctx, args, args_grad, grad_req, aux_states, group2ctx, shared_exec)

    def simple_bind(
        self,
        ctx: Context,
        grad_req: Any = "write",
        type_dict: Mapping[str, Any] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_arg_names: Sequence[str] | None = None,
        shared_exec: Executor | None = None,
        shared_buffer: dict[str, NDArray] | None = None,
        **kwargs: Any,
    ) -> Executor:
        """An Executor with new arrays of zeros, whose shapes follow from those given by name.

        The arguments in `shared_arg_names`, their gradients and the auxiliary states are those of
        `shared_exec`. Other arrays reuse memory from `shared_buffer`, or are added to it.
        """
        sharing = Sharing(shared_exec, frozenset(shared_arg_names or ()), shared_buffer)
        return simple_bind(self, ctx, grad_req, kwargs, type_dict, stype_dict, group2ctx, sharing)

    def eval(self, ctx: Context | None = None, **kwargs: NDArray) -> list[NDArray]:
        """The outputs for inputs given by name."""
        ctx = current_context() if ctx is None else ctx
        return self.bind(ctx, kwargs, aux_states=kwargs).forward()


def _needing_values(name: str) -> Callable[..., NoReturn]:
    def method(*_: Any, **__: Any) -> NoReturn:
        """Raises NotImplementedForSymbol: only an NDArray has the values that this needs."""
        raise NotImplementedForSymbol(method, None)

    method.__name__ = name
    return method


for _name in ("as_in_context", "asnumpy", "asscalar", "backward", "copy", "detach", "wait_to_read"):
    setattr(Symbol, _name, _needing_values(_name))


def only_output(symbol: Any, user: str) -> Output:
    """What a symbol contributes as an input of `user`."""
    if not isinstance(symbol, Symbol):
        raise TypeError(f"{user}: an input must be a Symbol, not {type(symbol).__name__}")
    if len(symbol._heads) != 1:
        raise MXNetError(
            f"{user}: an input must have one output, but {symbol} has {len(symbol)}; index it first"
        )
    return symbol._heads[0]


def make_function(name: str, definition: type[Op]) -> Callable[..., Symbol]:
    """The function published as `name`, which is also how its nodes' automatic names start."""
    form, hint = CallForm(definition, Symbol, ("name", "attr", "out")), name.lower()

    def function(*args: Any, **kwargs: Any) -> Symbol:
        given, settings, options = form.split(args, kwargs)
        if options.pop("out", None) is not None:
            warnings.warn(f"{name}: out has no effect on a Symbol; use the result", stacklevel=2)
        inputs = {role: only_output(symbol, name) for role, symbol in given.items()}
        positional, named = (list(inputs.values()), {}) if definition.variadic else ([], inputs)
        node = new_operator(definition, hint, positional, named, settings, **options)
        return next(iter(given.values()), Symbol)._like(node.outputs())

    return form.describe(function, name)


@functools.cache
def _operator(name: str) -> Callable[..., Symbol]:
    return make_function(name, find_op(name))


add_methods(Symbol, make_function)
