import sys
from pkgutil import resolve_name

import pytest

from experiments import benchmark
from experiments.benchmarks.bench import Bench, cost_of, files_in, release_of
from plant_models import PlantModelsError
from plant_models.data.sources import read_source


def test_a_cost_is_the_childs_own():
    cost = cost_of(sys.executable, "-c", "held = b'x' * 100_000_000; print('{\"seconds\": 3}')")
    assert 100 < cost.megabytes < 150 and cost.told == {"seconds": 3}
    with pytest.raises(PlantModelsError, match="broken"):
        cost_of(sys.executable, "-c", "exit('broken')")


def test_an_earlier_checkout_is_the_one_that_runs(tmp_path):
    (tmp_path / "plant_models").mkdir()
    (tmp_path / "plant_models/__init__.py").write_text('__version__ = "0.1"')
    script = "import plant_models; print('{\"release\": %s}' % plant_models.__version__)"
    assert cost_of(sys.executable, "-P", "-c", script, checkout=tmp_path).told == {"release": 0.1}
    assert release_of(tmp_path) == "release 0.1"


def test_every_part_has_its_function():
    for part, module in benchmark.PARTS.items():
        assert callable(resolve_name(f"experiments.benchmarks.{module}:{part.replace('-', '_')}"))


def test_benchmark_photos_cover_the_classes(leaves, tmp_path):
    bench = Bench(read_source(leaves / "photos"), tmp_path, None)
    first, every = ({link.resolve() for link in files_in(bench.linked(count))} for count in (4, 100))
    assert len({photo.parent for photo in first}) == 4 and len(every) == 48
