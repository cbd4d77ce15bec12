"""clsweep uses only the public names of Ray, MLflow and Optuna, so that it works across their releases."""

import ast
import re

import pytest

from tests.examples import ROOT

LIBRARIES = ("ray", "mlflow", "optuna")
#: The API references leave out these packages, although their names have no underscore.
UNDOCUMENTED = r"ray\.(core|train\.v2|tune\.(execution|impl))|mlflow\.(protos|store|utils)"
PRIVATE = re.compile(rf"({UNDOCUMENTED})\b|({'|'.join(LIBRARIES)})(\.\w+)*\._(?!_)")
#: Ray's AWS provider has no public name. Only `ray up` loads our subclass, on the Ray of `constraints.txt`.
ALLOWED = {"ray.autoscaler._private.aws.node_provider.AWSNodeProvider"}


def imports(nodes):
    """Each name that an import binds, what it stands for, and what was imported."""
    for node in nodes:
        if isinstance(node, ast.Import):
            for each in node.names:
                top = each.name.partition(".")[0]
                yield each.asname or top, each.name if each.asname else top, each.name
        elif isinstance(node, ast.ImportFrom):
            for each in node.names:
                yield each.asname or each.name, *[f"{node.module}.{each.name}"] * 2


def private_names(source):
    nodes = list(ast.walk(ast.parse(source)))
    bound = {name: meaning for name, meaning, _ in imports(nodes)}
    names = {imported for *_, imported in imports(nodes)}
    uses_a_library = any(name.partition(".")[0] in LIBRARIES for name in names)
    names |= {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    of_objects = set()
    for node in nodes:
        if isinstance(node, ast.Attribute):
            root, _, rest = ast.unparse(node).partition(".")
            if root in bound:
                names.add(f"{bound[root]}.{rest}")
            # An object's class is unknown here, so a module that imports a library may look only into its own.
            elif uses_a_library and re.match("_(?!_)", node.attr) and ast.unparse(node.value) not in ("self", "cls"):
                of_objects.add(ast.unparse(node))
    return sorted({name for name in names if PRIVATE.match(name)} - ALLOWED | of_objects)


def test_no_private_name_is_used():
    files = [*ROOT.glob("clsweep/**/*.py"), *ROOT.glob("benchmarks/**/*.py")]
    found = {str(file.relative_to(ROOT)): private_names(file.read_text(encoding="utf-8")) for file in files}
    assert {file: names for file, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "from ray._private import ray_constants",
        "def start():\n    import ray._raylet as raylet",
        "from ray.train import _internal",
        "import ray\nray._private.worker.global_worker",
        "from ray import train as t\nt.v2.api.DataParallelTrainer",
        "import_module('optuna._imports')",
        "from mlflow.utils.validation import MAX_TAG_VAL_LENGTH",
        "import mlflow\nself.client._tracking_client",
    ],
)
def test_a_private_name_is_noticed(source):
    assert private_names(source)
