"""The four ways to run a model. Each writes source code, so what ran is also the failure's script.

In that code `a` holds the weights and statistics, `data` a call's data and `g` the gradients. After
each program, `results` holds everything that is to be judged, by label.
"""

from collections.abc import Sequence

from fuzzing.actions import OLD_GRADIENT, Values, data_of, edit_source, initial, supplied
from fuzzing.graphs import Graph, Input
from fuzzing.programs import Edit, Program


def _dict(items: dict[str, object]) -> str:
    return "{" + ", ".join(f"{name!r}: {source}" for name, source in items.items()) + "}"


def _wanted(program: Program, *roles: str) -> list[str]:
    names = [x.name for x in program.graph.having(*roles)]
    return [name for name in names if program.requests.get(name, "null") != "null"]


class Way:
    name: str
    # Its own means to set a weight.
    setter = "a[{name}][...] = {value}"

    def takes(self, graph: Graph) -> bool:
        return True

    def start(self, graph: Graph) -> list[str]:
        arrays = _dict({x.name: initial(x) for x in graph.having("weight", "statistic")})
        return [*graph.source(), f"a, held = {arrays}, {{}}"]

    def run(self, program: Program, previous: Program | None, heads: Sequence[Values]) -> list[str]:
        data = {name: supplied(x, program.supply) for name, x in data_of(program).items()}
        lines = [f"data = {_dict(data)}", *self.prepare(program, previous)]
        lines += self._edits(program, program.edits)
        lines += [f"mx.random.seed({program.seed})", *self.forward(program)]
        if program.backward:
            lines += [f"for x in g.values(): x[...] = {OLD_GRADIENT}"]
            lines += [f"heads = [{', '.join(map(str, heads))}]", self.backward(program)]
        read = "x.reshape((-1,)).asnumpy().reshape(x.shape)" if program.viewed else "x.asnumpy()"
        lines += [f"results = {{f'output {{i}}': {read} for i, x in enumerate(outputs)}}"]
        # Writing to a result must change nothing else.
        lines += ["for x in outputs: x[...] = 1"]
        if program.backward:
            lines += [f"results |= {{f'gradient {{name}}': {read} for name, x in g.items()}}"]
        lines += ["results |= {name: x.asnumpy() for name, x in (a | data).items()}"]
        return lines + self._edits(program, program.repairs())

    def _edits(self, program: Program, edits: Sequence[Edit]) -> list[str]:
        inputs = {x.name: x for x in program.graph.inputs}
        return [edit_source(edit, inputs[edit.name], self.setter) for edit in edits]

    def prepare(self, program: Program, previous: Program | None) -> list[str]:
        raise NotImplementedError

    def forward(self, program: Program) -> list[str]:
        raise NotImplementedError

    def backward(self, program: Program) -> str:
        raise NotImplementedError


class Eager(Way):
    name = "eager"
    call = "function(mx.nd, **a, **{data})"
    request = "a[{name!r}].attach_grad({request!r})"

    def prepare(self, program: Program, previous: Program | None) -> list[str]:
        lines = []
        for x in program.graph.inputs:
            request = program.requests.get(x.name)
            if request and x.role == "data":
                lines += [f"data[{x.name!r}].attach_grad({request!r})"] * program.backward
            elif request and (previous is None or request != previous.requests[x.name]):
                lines += [self.request.format(name=x.name, request=request)]
        return lines

    def forward(self, program: Program) -> list[str]:
        scope = f"mx.autograd.{'record' if program.backward else 'pause'}({program.training})"
        lines = [f"with {scope}: outputs = {self.call.format(data='data')}"]
        if program.interrupted:
            other = {name: supplied(x, program.supply) for name, x in data_of(program, 20).items()}
            lines += [f"other = {_dict(other)}"]
            for name in data_of(program) if program.backward else ():
                request = program.requests.get(name)
                lines += [f"other[{name!r}].attach_grad({request!r})"] * bool(request)
            lines += [f"with {scope}: {self.call.format(data='other')}"]
        if program.backward:
            wanted = _wanted(program, "data", "weight")
            lines += [f"g = {{name: (a | data)[name].grad for name in {wanted}}}"]
        return lines

    def backward(self, program: Program) -> str:
        return "mx.autograd.backward(outputs, heads)"


class Hybridized(Eager):
    name = "hybridized"
    call = "net(*{data}.values())"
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
            "    weight = net.params.get(name, shape=x.shape, dtype=x.dtype, grad_req='null')",
            "    weight.initialize(mx.init.Constant(x))",
            "    weight.set_data(x)",
            "    setattr(net, name, weight)",
            "    a[name] = weight.data()",
            "net.hybridize()",
        ]


class Bound(Way):
    name = "bound"
    setter = "executor.copy_params_from(*[{{{name}: {value}}}] * 2, allow_extra_params=True)"

    def start(self, graph: Graph) -> list[str]:
        variables = ", ".join(map(self.variable, graph.inputs))
        return [*super().start(graph), f"symbol = mx.sym.Group(function(mx.sym, {variables}))"]

    def variable(self, x: Input) -> str:
        return f"mx.sym.var({x.name!r}, dtype={x.dtype!r})"

    def prepare(self, program: Program, previous: Program | None) -> list[str]:
        if previous is not None and (previous.graph, previous.requests) == (
            program.graph,
            program.requests,
        ):
            return []
        wanted = _wanted(program, "data", "weight")
        statistics = [x.name for x in program.graph.having("statistic")]
        return [
            "arguments = a | {name: x.copy() for name, x in data.items()}",
            f"states = {{name: arguments.pop(name) for name in {statistics}}}",
            f"g = {{name: mx.nd.zeros_like(arguments[name]) for name in {wanted}}}",
            f"executor = symbol.bind(mx.cpu(), arguments, g, {program.requests}, states)",
        ]

    def forward(self, program: Program) -> list[str]:
        return [f"outputs = executor.forward({program.training}, **data)"]

    def backward(self, program: Program) -> str:
        return "executor.backward(heads)"


class AsModule(Bound):
    name = "Module"
    setter = "module.set_params(*[a | {{{name}: {value}}}] * 2, allow_extra=True)"

    def takes(self, graph: Graph) -> bool:
        """A batch needs an axis."""
        return bool(graph.having("data")[0].shape)

    def variable(self, x: Input) -> str:
        # A Module infers its parameters' shapes, which most operators cannot do for it.
        shape = "" if x.role == "data" else f", shape={x.shape}"
        return f"mx.sym.var({x.name!r}, dtype={x.dtype!r}{shape})"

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
            f"module = mx.mod.Module(symbol, {[x.name for x in data]}, None)",
            f"module.bind([{', '.join(described)}], {options})",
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
        ]

    def backward(self, program: Program) -> str:
        return "module.backward(heads)"


WAYS = {way.name: way for way in (Eager(), Hybridized(), Bound(), AsModule())}
