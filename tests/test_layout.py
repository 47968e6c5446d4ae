import re

from conftest import REPOSITORY

# Each part may import only those before it.
ORDER = (
    "errors settings parallel console files output_kinds outputs backend runs data architectures "
    "evaluation training explanations reporting deploy workflows cli __main__"
)


def test_imports_go_one_way():
    places = {name: place for place, name in enumerate(ORDER.split())}
    package, seen = REPOSITORY / "plant_models", 0
    for file in set(package.rglob("*.py")) - {package / "__init__.py"}:
        part, source = file.relative_to(package).parts[0].removesuffix(".py"), file.read_text()
        for imported in set(re.findall(r"from plant_models(?:\.| import )(\w+)", source)) & places.keys():
            assert places[imported] <= places[part], f"{file} imports {imported}"
            seen += 1
        assert not re.search(r"(from|import) (data_prep|experiments)\b", source), file
    assert seen > 100
