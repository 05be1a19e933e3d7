"""What an operator is. A subclass of Op is its definition; an instance has its attributes set."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar, get_origin

from remx.core.cache import LRU, SelectiveLRU
from remx.core.dtypes import DType
from remx.core.errors import MXNetError, located
from remx.core.layout import Strides, reshaped_strides
from remx.core.notices import warn_once
from remx.core.sizes.symbols import changed
from remx.core.types import DENSE, Implied, Shape, Shapes, TensorType
from remx.graph.attributes import Parser, Scalar, holds_floats, is_disguised, parser_for
from remx.graph.registry import Registry

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_: Any) -> Callable[[Any], Any]:
        return lambda cls: cls


OpT = TypeVar("OpT", bound="Op")
REQUIRED: Any = inspect.Parameter.empty

registry: Registry[type["Op"]] = Registry()


class Mode(NamedTuple):
    """The circumstances of a call, which are never read from global state below the API."""

    training: bool = False
    np_shape: bool = True


class Attribute(NamedTuple):
    annotation: Any
    default: Any
    parse: Parser
    expects: str


class _Schema(NamedTuple):
    attributes: dict[str, Attribute]
    keyed: tuple[str, ...]
    scalars: tuple[str, ...]
    # The scalars, and the keyed attributes that are or have floats.
    numeric: tuple[str, ...]


_DEFAULT_MODE = Mode()
# In place of an operator: the names of attributes that only their spelling tells apart from others.
_parsed: LRU["Op | list[str]"] = SelectiveLRU(4096)


@dataclass_transform(kw_only_default=True, frozen_default=True, eq_default=False)
class Op:
    """Annotated fields are the attributes, in the order in which MXNet takes them by position.

    The field `training`, if declared, is filled from the Mode and hidden from users.

    An operator gives `shapes`, `compute` and `gradient`, or only `expand`, from which the others
    follow. docs/architecture.md has an example.
    """

    # The first name is the one written to symbol files. Without names, only code can make one.
    names: ClassVar[tuple[str, ...]] = ()
    # Registered for emitters, but absent from `nd` and `sym`.
    internal: ClassVar[bool] = False
    # Every input that it can have; `input_names` says which ones it has.
    inputs: ClassVar[tuple[str, ...]] = ("data",)
    # The attribute that counts the inputs, if any number may be given.
    variadic: ClassVar[str | None] = None
    # Inputs that a Symbol lists as auxiliary states.
    auxiliary: ClassVar[tuple[str, ...]] = ()
    # Inputs, such as indices, that need not have the dtype that all others share.
    own_dtype: ClassVar[tuple[str, ...]] = ()
    # The shared dtype must be a floating one.
    floating: ClassVar[bool] = False
    # The result is the first input's elements in the same row-major order.
    view: ClassVar[bool] = False
    # It ignores the gradient of its result, and yields its own even if none arrives.
    loss_head: ClassVar[bool] = False
    # Other ranks wait for it, and for its gradient even if no head arrives on this one.
    collective: ClassVar[bool] = False
    # It runs alone, outside any Plan: its shapes depend on the data, or it calls users' code.
    dynamic: ClassVar[bool] = False
    # Costly enough that a backend is worth asking even for small arrays.
    heavy: ClassVar[bool] = False
    # An unknown attribute only gets a warning. So it is with every operator that has no attributes.
    tolerant: ClassVar[bool] = False

    # The compiler asks for the traits below, and keeps no lists of operators.

    # Inputs that seldom change, so that an eager call may keep them packed.
    weight_inputs: ClassVar[tuple[str, ...]] = ()
    # Attributes whose integers are lengths or positions, which may differ between calls of a Plan.
    size_attributes: ClassVar[tuple[str, ...]] = ("shape",)
    # It is one pass over memory, which a Plan makes quicker for large arrays.
    memory_bound: ClassVar[bool] = False
    # Its NumPy kernel is a single call, which for tiny arrays ends before a Plan has started.
    one_numpy_call: ClassVar[bool] = False
    # Applied to weights alone, it is computed once and not at every call.
    hoistable: ClassVar[bool] = False
    # Its kernel can apply elementwise operators to its result, while that is in registers.
    takes_epilogue: ClassVar[bool] = False
    # Its kernel writes its result channels-last.
    prefers_channels_last: ClassVar[bool] = False
    # Many of its results are zero; or are if many of its first input's elements are.
    makes_zeros: ClassVar[bool] = False
    keeps_zeros: ClassVar[bool] = False
    # If no kernel takes it in bfloat16, it runs in float32, and its results are rounded.
    widens: ClassVar[bool] = False

    _schema: ClassVar[_Schema]

    def __init_subclass__(cls) -> None:
        for name in vars(cls).get("names", ()):
            registry.define(name, cls)

    def __init__(self, np_shape: bool = True, **values: Any) -> None:
        vars(self).update(values)
        # Off, a result of rank 0 takes the legacy shape (1,).
        self.np_shape = np_shape
        # Identifies everything but the run-time scalars. It ends with the places of numbers that
        # `==` mistakes for others, so that together with the scalars it is exact.
        self.key = self._make_key()

    def _make_key(self) -> tuple[Any, ...]:
        schema = self.schema()
        disguised: tuple[int, ...] = ()
        if schema.numeric:
            numbers = self._numbers(schema.numeric)
            disguised = tuple([i for i, number in enumerate(numbers) if is_disguised(number)])
        return type(self), self.np_shape, *[getattr(self, n) for n in schema.keyed], disguised

    def _numbers(self, names: Collection[str]) -> list[Any]:
        numbers: list[Any] = []
        for name in names:
            value = getattr(self, name)
            numbers += value if isinstance(value, tuple) else (value,)
        return numbers

    # --- attributes ---

    @classmethod
    def schema(cls) -> _Schema:
        if "_schema" not in vars(cls):
            declared: dict[str, Any] = {}
            for base in reversed(cls.__mro__):
                if base is not Op:  # which declares only traits
                    declared.update(inspect.get_annotations(base, eval_str=False))
            attributes = {
                name: Attribute(annotation, getattr(cls, name, REQUIRED), *parser_for(annotation))
                for name, annotation in declared.items()
                if get_origin(annotation) is not ClassVar
            }
            scalars = tuple(name for name, a in attributes.items() if a.annotation == Scalar)
            keyed = tuple(name for name in attributes if name not in scalars)
            numeric = tuple(name for name, a in attributes.items() if holds_floats(a.annotation))
            cls._schema = _Schema(attributes, keyed, scalars, numeric)
        return cls._schema

    @classmethod
    def attributes(cls) -> dict[str, Attribute]:
        """The attributes that users may set."""
        return {name: a for name, a in cls.schema().attributes.items() if name != "training"}

    @classmethod
    def parse(cls: type[OpT], given: Mapping[str, Any], mode: Mode = _DEFAULT_MODE) -> OpT:
        """The operator with users' attribute values, checked and converted."""
        key: tuple[Any, ...] = (cls, mode, *given.items())
        try:
            op: Any = _parsed.get(key)
            if type(op) is list:
                op = _parsed.get((key, *[repr(given[name]) for name in op]))
            if op is not None:
                return op
            hash(key)
        except TypeError:  # a list, an array or a symbolic size among the values
            return cls._parse(given, mode)
        op = cls._parse(given, mode)
        if names := [n for n in cls._schema.numeric if n in given and op._has_lookalike(n)]:
            _parsed.put(key, names)
            key = key, *[repr(given[name]) for name in names]
        _parsed.put(key, op)
        return op

    def _has_lookalike(self, name: str) -> bool:
        """Whether an attribute could be given an equal value that acts otherwise."""
        return any(x == 0 or abs(x) >= 2**53 for x in self._numbers([name]) if x is not None)

    @classmethod
    def _parse(cls: type[OpT], given: Mapping[str, Any], mode: Mode) -> OpT:
        title, attributes, values = cls.title(), cls.attributes(), {}
        for name, value in given.items():
            if name not in attributes:
                if cls.tolerant or not attributes:
                    warn_once(f"{title} has no attribute {name}, so it has no effect")
                    continue
                known = ", ".join(attributes)
                raise MXNetError(f"{title}: unknown attribute {name}={value!r}; it has {known}")
            try:
                values[name] = attributes[name].parse(value)
            except (ValueError, TypeError, KeyError, OverflowError):
                expected = attributes[name].expects
                raise MXNetError(f"{title}: {name} must be {expected}, not {value!r}") from None
        for name, attribute in attributes.items():
            if attribute.default is REQUIRED and name not in values:
                raise MXNetError(f"{title}: the attribute {name} is required")
        if "training" in cls.schema().attributes:
            values["training"] = mode.training
        op = cls(np_shape=mode.np_shape, **values)
        try:
            op.check()
        except MXNetError as error:
            raise located(error, str(op)) from None
        return op

    def check(self) -> None:
        """Raise MXNetError for attribute values that no input could make valid."""

    def in_mode(self, mode: Mode) -> "Op | None":
        """Itself for another mode, or None if it is to be parsed again."""
        return None

    def replace(self: OpT, **changes: Any) -> OpT:
        values = {name: value for name, value in vars(self).items() if name != "key"}
        return type(self)(**values | changes)

    def substituted(self: OpT, substitute: Callable[[Any], Any]) -> OpT:
        if not self._schema.attributes:
            return self
        changes = changed(
            {name: getattr(self, name) for name in self._schema.attributes}, substitute
        )
        return self.replace(**changes) if changes else self

    @property
    def scalars(self) -> tuple[float, ...]:
        names = self._schema.scalars
        return tuple([getattr(self, name) for name in names]) if names else ()

    @property
    def meaning(self) -> tuple[Any, ...]:
        """Equal for operators that compute the same from the same inputs."""
        return (self.key, self.scalars) if self._schema.scalars else self.key

    def with_scalars(self: OpT, *scalars: Any) -> OpT:
        """The same operator with other run-time scalars; much quicker than parsing."""
        twin = object.__new__(type(self))
        state = twin.__dict__
        state.update(self.__dict__)
        state.update(zip(self._schema.scalars, scalars))
        if self.key[-1] or any(map(is_disguised, scalars)):
            twin.key = twin._make_key()
        return twin

    @classmethod
    def title(cls) -> str:
        return cls.names[0] if cls.names else cls.__name__

    def __repr__(self) -> str:
        shown = [
            f"{name}={getattr(self, name)}"
            for name, attribute in self.attributes().items()
            if attribute.default is REQUIRED or repr(getattr(self, name)) != repr(attribute.default)
        ]
        return f"{self.title()}({', '.join(shown)})" if shown else self.title()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Op) and self.key == other.key and self.scalars == other.scalars

    def __hash__(self) -> int:
        return hash(self.key)

    # --- inputs and outputs ---

    def input_names(self) -> tuple[str, ...]:
        if self.variadic:
            return tuple(f"arg{i}" for i in range(getattr(self, self.variadic)))
        return self.inputs

    def output_names(self) -> tuple[str, ...]:
        """Visible outputs first, then those kept for backward, then one for each of `updates`."""
        return ("output",)

    def visible_outputs(self) -> int:
        return len(self.output_names()) - len(self.updates())

    def updates(self) -> tuple[int, ...]:
        """The positions of the inputs that the runtime overwrites with the last outputs."""
        return ()

    def is_random(self) -> bool:
        """If so, `compute`, `gradient` and `expand` get a seed after the named inputs."""
        return False

    # --- types ---

    def shapes(self, *inputs: Any, **_: Any) -> Shape | Shapes | None:
        """The output shape, or a list of them, once all ranks are known; raises if they are invalid.

        Dimensions may be UNKNOWN. None means that the result cannot be told yet.
        """
        raise NotImplementedError

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        """What the shapes known so far demand of inputs, by name: fills in weights, or rejects them."""
        return {}

    def dtypes(self, shared: DType | None, *inputs: Any, **_: Any) -> Any:
        """The dtype of all outputs, or a list of them, given the shared one and each input's."""
        return shared

    def implied_dtypes(self, shared: DType) -> Mapping[str, DType]:
        """What the shared dtype demands of inputs listed in `own_dtype`."""
        return {}

    def stypes(self, *inputs: str) -> str | Sequence[str]:
        """The storage type of all outputs, or a list of them."""
        return DENSE

    def resolved(self, shapes: Shapes) -> "Op":
        """For an operator whose attributes leave dimensions open: itself with those inferred."""
        return self

    # --- meaning ---

    def compute(self, *inputs: Any, **_: Any) -> Any:
        """The NumPy kernel, which defines the operator: an array, or a list or tuple of them.

        It must not write to its inputs, which may have any strides. It may return views of them,
        or a wider dtype: the caller copies and casts.
        """
        raise NotImplementedError

    def shortcut(self, types: Sequence[TensorType]) -> Callable[..., Any] | None:
        """Optionally, a function that does what `compute` does for these types, with less Python.

        The values of its inputs may not decide its result's type or layout, nor whether that is new.
        """
        return None

    def compute_sparse(self, *inputs: Any, **_: Any) -> Any:
        """Like `compute`, with Compressed values. NotImplemented has them made dense instead."""
        return NotImplemented

    def gradient(self, *arguments: Any, **_: Any) -> Any:
        """`gradient(F, grad, output, *inputs)`: each input's gradient, in a list if several.

        With several outputs, `grad` and `output` are lists, and a hidden output's grad may be None.
        An entry is an Operand, None for zero, or a function that is called only if it is wanted.
        Missing entries at the end are zero.
        """
        raise NotImplementedError

    @property
    def needs_no_head(self) -> bool:
        """Whether its gradient is worked out even if none arrives for its results."""
        return self.loss_head or self.collective

    def expand(self, *arguments: Any, **_: Any) -> Any:
        """`expand(F, *inputs)`: the outputs, written in terms of other operators."""
        raise NotImplementedError

    # --- what the compiler may do with it ---

    @property
    def strided(self) -> bool:
        """Whether a Plan gets the result by reading the first input as `restrided` says."""
        return self.view

    def restrided(self, shape: Shape, strides: Strides, new: Shape) -> tuple[int, Strides] | None:
        """The result's offset and strides in its input's memory, or None if that must be copied."""
        reshaped = reshaped_strides(shape, strides, new)
        return None if reshaped is None else (0, reshaped)

    def keeps_samples_apart(self, rank: int) -> bool:
        """Whether, for data of this rank, each sample of the result depends only on the same one."""
        return False

    def for_batch(self, size: int) -> "Op":
        """If it keeps samples apart: itself for so many of them."""
        return self

    def filter_axis(self, rank: int) -> int | None:
        """The axis of the second input that has a slice for each channel of the result, if any."""
        return None

    @classmethod
    def defines(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(Op, method)


def find_op(name: str) -> type[Op]:
    if name not in registry:
        raise MXNetError(f"remx has no operator named {name!r}")
    return registry[name]
