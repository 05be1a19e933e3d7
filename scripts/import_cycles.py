"""An import-linter contract: no module imports itself through others.

The built-in `acyclic_siblings` compares whole packages, and MXNet's module paths force exceptions on
it: for instance `mxnet.ndarray.numpy` is built on what is built on `mxnet.ndarray`. This has none.
"""

import graphlib

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, output


def _loaded_by(graph: ImportGraph, module: str) -> set[str]:
    """What it imports, anywhere in its file, and the packages that Python loads on the way there."""
    loaded = graph.find_modules_directly_imported_by(module)
    paths = [name.split(".") for name in loaded]
    packages = {".".join(path[:length]) for path in paths for length in range(1, len(path))}
    own = {package for package in packages if f"{module}.".startswith(f"{package}.")}
    return (loaded | (packages - own)) - {module}


class NoCycles(Contract):
    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        imports = {module: sorted(_loaded_by(graph, module)) for module in sorted(graph.modules)}
        try:
            graphlib.TopologicalSorter(imports).prepare()
        except graphlib.CycleError as error:
            return ContractCheck(kept=False, metadata={"cycle": error.args[1][::-1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check: ContractCheck) -> None:
        output.print_error("\n-> ".join(check.metadata["cycle"]))
