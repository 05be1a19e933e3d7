"""The four ways to run a model. Each writes source code, so what ran is also the failure's script.

In that code `a` holds the weights and statistics, `data` a call's data and `g` the gradients. After
each program, `results` holds everything that is to be judged, by label.
"""

from collections.abc import Sequence

from fuzzing.actions import OLD_GRADIENT, Values, data_of, edit_source, initial, supplied
from fuzzing.graphs import Graph, Input
from fuzzing.programs import Call, Edit, Program
from remx.core.types import DENSE


def _dict(items: dict[str, object]) -> str:
    return "{" + ", ".join(f"{name!r}: {source}" for name, source in items.items()) + "}"


def _data(program: Program, offset: int = 0) -> str:
    return _dict(
        {name: supplied(x, program.supply) for name, x in data_of(program, offset).items()}
    )


def _wanted(program: Program, *roles: str) -> list[str]:
    names = [x.name for x in program.graph.having(*roles)]
    return [name for name in names if program.requests.get(name, "null") != "null"]


def _stypes(graph: Graph) -> dict[str, str]:
    """Of the weights' gradients, where they are sparse."""
    return {x.name: x.stype for x in graph.having("weight") if x.stype != DENSE}


def _reshaped(arrays: str) -> str:
    return f"executor.reshape(True, True, **{{name: x.shape for name, x in {arrays}.items()}})"


def _scope(program: Program, training: bool) -> str:
    return f"mx.autograd.{'record' if program.backward else 'pause'}({training})"


class Way:
    name: str
    # Its own means to set a weight.
    setter = "a[{name}][...] = {value}"
    # A call on `other` that changes nothing if it is refused, if the way has one.
    refusing = ""

    def takes(self, graph: Graph) -> bool:
        return True

    def start(self, graph: Graph) -> list[str]:
        arrays = _dict({x.name: initial(x) for x in graph.having("weight", "statistic")})
        return [*graph.source(), f"a, held = {arrays}, {{}}"]

    def run(self, program: Program, previous: Program | None, heads: Sequence[Values]) -> list[str]:
        lines = [f"data = {_data(program)}", *self.prepare(program, previous)]
        lines += self._edits(program, program.edits)
        lines += [f"mx.random.seed({program.seed})", *self.forward(program)]
        read = "x.asnumpy()"
        if program.viewed and not program.graph.is_sparse:
            read = "x.reshape((-1,)).asnumpy().reshape(x.shape)"
        # Writing to a result must change nothing else.
        taking = [
            f"results = {{f'output {{i}}': {read} for i, x in enumerate(outputs)}}",
            "storage = {f'output {i}': x.stype for i, x in enumerate(outputs)}",
            "for x in [x for x in outputs if x.stype == 'default']: x[...] = 1",
        ]
        lines += [f"heads = [{', '.join(map(str, heads))}]"] * program.backward
        for event in program.between:
            if isinstance(event, Edit):
                lines += self._edits(program, [event])
            elif isinstance(event, Call):
                lines += [f"other = {_data(program.of_call(event), event.offset)}"]
                lines += [f"mx.random.seed({program.seed + event.offset})"]
                lines += self.call_again(program, event)
            elif event == "backward":
                lines += self.backward(program, retain=True)
            else:
                lines, taking = lines + taking, []
        if program.backward:
            old = f"mx.nd.full(x.shape, {OLD_GRADIENT}, dtype=x.dtype)"
            lines += [f"for x in g.values(): {old}.copyto(x)", "gradients = g"]
            lines += self.backward(program, retain=False)
        lines += taking
        if program.backward:
            lines += [f"results |= {{f'gradient {{k}}': {read} for k, x in gradients.items()}}"]
            for name in _stypes(program.graph):
                lines += [f"if {name!r} in gradients and (x := g[{name!r}]).stype != 'default':"]
                lines += [f"    storage['rows of gradient {name}'] = x.indices.asnumpy().tolist()"]
        lines += ["results |= {name: x.asnumpy() for name, x in (a | data).items()}"]
        if program.misfit is not None and self.refusing:
            lines += [
                f"other = {_data(program._replace(graph=program.misfit, supply='plain'))}",
                f"try: {self.refusing}",
                "except mx.MXNetError: pass",
                "else: raise AssertionError('it took sizes that an operator refuses')",
            ]
        return lines + self._edits(program, program.repairs())

    def _edits(self, program: Program, edits: Sequence[Edit]) -> list[str]:
        inputs = {x.name: x for x in program.graph.inputs}
        return [edit_source(edit, inputs[edit.name], self.setter) for edit in edits]

    def prepare(self, program: Program, previous: Program | None) -> list[str]:
        raise NotImplementedError

    def forward(self, program: Program) -> list[str]:
        raise NotImplementedError

    def call_again(self, program: Program, call: Call) -> list[str]:
        """A forward pass on `other`, by something that shares the weights."""
        raise NotImplementedError

    def backward(self, program: Program, retain: bool) -> list[str]:
        raise NotImplementedError


class Eager(Way):
    name = "eager"
    call = "function(mx.nd, **a, **{data})"
    request = "a[{name!r}].attach_grad({request!r}, {stype!r})"

    def prepare(self, program: Program, previous: Program | None) -> list[str]:
        lines = []
        for x in program.graph.inputs:
            request = program.requests.get(x.name)
            if request and x.role == "data":
                lines += [f"data[{x.name!r}].attach_grad({request!r})"] * program.backward
            elif request and (previous is None or request != previous.requests[x.name]):
                lines += [self.request.format(name=x.name, request=request, stype=x.stype)]
        return lines

    def forward(self, program: Program) -> list[str]:
        scope = _scope(program, program.training)
        lines = [f"with {scope}: outputs = {self.call.format(data='data')}"]
        if program.backward:
            wanted = _wanted(program, "data", "weight")
            lines += [f"g = {{name: (a | data)[name].grad for name in {wanted}}}"]
        return lines

    def call_again(self, program: Program, call: Call) -> list[str]:
        names = [name for name in data_of(program) if program.backward and name in program.requests]
        lines = [f"other[{name!r}].attach_grad({program.requests[name]!r})" for name in names]
        return [*lines, f"with {_scope(program, call.training)}: {self.call.format(data='other')}"]

    def backward(self, program: Program, retain: bool) -> list[str]:
        graph = program.graph
        reached = [
            _wanted(program._replace(graph=graph._replace(outputs=(x,)).pruned()), "data", "weight")
            for x in graph.outputs[: 1 if program.partial else None]
        ]
        # As in MXNet, an output that leads to no wanted gradient may be refused.
        chosen = [i for i, names in enumerate(reached) if names]
        # Ones that are left out take a way of their own.
        head = "None if (heads[i].asnumpy() == 1).all() else " * (program.heads == "constant")
        arguments = f"[outputs[i] for i in {chosen}], [{head}heads[i] for i in {chosen}], {retain}"
        # Whether the gradients of other inputs are zeroed or left is not defined.
        judged = f"gradients = {{name: g[name] for name in {sorted(set().union(*reached))}}}"
        return [f"mx.autograd.backward({arguments})"] * bool(chosen) + [judged]


class Hybridized(Eager):
    name = "hybridized"
    call = "net(*{data}.values())"
    refusing = call.format(data="other")
    request = "getattr(net, {name!r}).grad_req = {request!r}"
    setter = "getattr(net, {name}).set_data({value})"

    def start(self, graph: Graph) -> list[str]:
        names = [x.name for x in graph.having("data")]
        return [
            *super().start(graph),
            "class Net(mx.gluon.HybridBlock):",
            "    def hybrid_forward(self, F, *data, **weights):",
            f"        return function(F, **dict(zip({names}, data)), **weights)",
            "net = Net()",
            "for name, x in a.items():",
            f"    options = {{'grad_req': 'null', 'grad_stype': {_stypes(graph)}.get(name, 'default')}}",
            "    weight = net.params.get(name, shape=x.shape, dtype=x.dtype, **options)",
            "    weight.initialize(mx.init.Constant(x))",
            "    weight.set_data(x)",
            "    setattr(net, name, weight)",
            "    a[name] = weight.data()",
            "net.hybridize()",
        ]


class Bound(Way):
    name, runner = "bound", "executor"
    refusing = _reshaped("other")
    setter = "executor.copy_params_from(*[{{{name}: {value}}}] * 2, allow_extra_params=True)"

    def start(self, graph: Graph) -> list[str]:
        variables = ", ".join(map(self.variable, graph.inputs))
        return [*super().start(graph), f"symbol = mx.sym.Group(function(mx.sym, {variables}))"]

    def variable(self, x: Input) -> str:
        # Modules and `reshape` infer the weights' shapes, which most operators cannot do for them.
        traits = f", stype={x.stype!r}" * x.is_sparse_data + f", shape={x.shape}" * (
            x.role != "data"
        )
        return f"mx.sym.var({x.name!r}, dtype={x.dtype!r}{traits})"

    def prepare(self, program: Program, previous: Program | None) -> list[str]:
        if previous is not None and previous.requests == program.requests:
            return [
                f"executor = {_reshaped('data')}",
                "arguments, g = executor.arg_dict, {name: executor.grad_dict[name] for name in g}",
            ] * (previous.graph != program.graph)
        wanted = _wanted(program, "data", "weight")
        statistics = [x.name for x in program.graph.having("statistic")]
        return [
            "arguments = a | {name: x.copy() for name, x in data.items()}",
            f"states = {{name: arguments.pop(name) for name in {statistics}}}",
            f"g = {{name: mx.nd.zeros_like(arguments[name]) for name in {wanted}}}",
            *[
                f"g[{k!r}] = g[{k!r}].tostype({v!r})"
                for k, v in _stypes(program.graph).items()
                if k in wanted
            ],
            f"executor = symbol.bind(mx.cpu(), arguments, g, {program.requests}, states)",
        ]

    def forward(self, program: Program) -> list[str]:
        return [f"outputs = executor.forward({program.training}, **data)", *self.fed(program)]

    def fed(self, program: Program) -> list[str]:
        """An executor has its own copy of the data, which is what a write could disturb."""
        names = {event.name for event in program.between if isinstance(event, Edit)}
        return [f"data[{x!r}] = executor.arg_dict[{x!r}]" for x in data_of(program) if x in names]

    def call_again(self, program: Program, call: Call) -> list[str]:
        if call.graph is not None:
            # The two share the memory of their data and their outputs.
            return [
                "data = {name: x.copy() for name, x in data.items()}",
                "outputs = [x.copy() for x in outputs]",
                f"{_reshaped('other')}.forward({call.training}, **other)",
            ]
        arguments = f"arguments | other, g, {program.requests}, states, shared_exec=executor"
        return [f"symbol.bind(mx.cpu(), {arguments}).forward({call.training})"]

    def backward(self, program: Program, retain: bool) -> list[str]:
        """After a prediction or a backward pass, an executor may refuse if its inputs have changed."""
        if program.partial:  # It would take ones for the missing heads.
            return ["gradients = {}"]
        call = f"{self.runner}.backward(heads)"
        if not program.between or (program.training and "backward" not in program.between):
            return [call]
        return [
            f"try: {call}",
            "except mx.MXNetError as error:",
            "    assert 'call forward again' in str(error), error",
            "    gradients, refused = {}, True",
        ]


class AsModule(Bound):
    name, runner = "Module", "module"
    refusing = ""
    setter = "module.set_params(*[a | {{{name}: {value}}}] * 2, allow_extra=True)"

    def takes(self, graph: Graph) -> bool:
        """A batch needs an axis."""
        return bool(graph.having("data")[0].shape)

    def prepare(self, program: Program, previous: Program | None) -> list[str]:
        if previous is not None and previous.requests == program.requests:
            return []
        data = program.graph.having("data")
        # Only the first has a batch axis.
        described = [
            f"mx.io.DataDesc({x.name!r}, {x.shape}, {x.dtype!r}, {'C' if i else 'N'!r})"
            for i, x in enumerate(data)
        ]
        requests = {x.name: program.requests.get(x.name, "null") for x in program.graph.inputs}
        trains = bool(program.requests)
        options = f"for_training={trains}, inputs_need_grad={trains}, grad_req={requests}"
        return [
            "def bound(shared=None):",
            f"    module = mx.mod.Module(symbol, {[x.name for x in data]}, None)",
            f"    module.bind([{', '.join(described)}], {options}, shared_module=shared)",
            "    return module",
            "module, twin = bound(), None",
            "module.set_params(a, a, allow_extra=True)",
            self._live_arrays + "; held = {}",
        ]

    _live_arrays = (
        "executor = module._exec_group.execs[0]; "
        "a = {name: (executor.arg_dict | executor.aux_dict)[name] for name in a}"
    )

    def forward(self, program: Program) -> list[str]:
        wanted = _wanted(program, "data", "weight")
        return [
            f"module.forward(mx.io.DataBatch(list(data.values())), {program.training})",
            "outputs = module.get_outputs()",
            self._live_arrays,
            f"g = {{name: executor.grad_dict[name] for name in {wanted}}}",
            *self.fed(program),
        ]

    def call_again(self, program: Program, call: Call) -> list[str]:
        batch = "mx.io.DataBatch(list(other.values()))"
        # They share the memory of their data, as buckets do.
        lines = ["data = {name: x.copy() for name, x in data.items()}"]
        return [*lines, "twin = twin or bound(module)", f"twin.forward({batch}, {call.training})"]


WAYS = {way.name: way for way in (Eager(), Hybridized(), Bound(), AsModule())}
