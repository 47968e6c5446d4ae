import ast
from graphlib import TopologicalSorter

from conftest import REPOSITORY

PACKAGE = "plant_models"
# Each part may import only those before it.
ORDER = (
    "errors inputs spec registry reasons class_roles tasks settings parallel console files output_kinds outputs "
    "devices backend migration runs config_files data architectures evaluation survey severity training "
    "explanations reporting deploy workflows cli_options cli __main__"
)
FILES = {
    ".".join(file.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__"): file
    for file in (REPOSITORY / PACKAGE).rglob("*.py")
}


def imports_of(module):
    """Wherever they stand, even inside a function."""
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            yield from (
                name if (name := f"{node.module}.{alias.name}") in FILES else node.module for alias in node.names
            )


# The package's own `__init__` names the whole API, and imports it only on first use.
IMPORTS = {module: set(imports_of(module)) for module in FILES.keys() - {PACKAGE}}


def test_imports_go_one_way():
    places = {name: place for place, name in enumerate(ORDER.split())}
    pairs = [(module, imported) for module in IMPORTS for imported in IMPORTS[module] & IMPORTS.keys()]
    assert len(pairs) > 100 and {module.split(".")[1] for module in IMPORTS} == places.keys()
    assert not [(ours, theirs) for ours, theirs in pairs if places[theirs.split(".")[1]] > places[ours.split(".")[1]]]


def test_there_is_no_circle_of_imports_even_inside_a_package():
    assert set(TopologicalSorter(IMPORTS).static_order()) >= IMPORTS.keys()  # a circle raises, and is named


def test_the_package_needs_nothing_that_is_not_installed_with_it():
    roots = {name.partition(".")[0] for module in FILES for name in imports_of(module)}
    assert not roots & {"data_prep", "experiments", "tests"}
