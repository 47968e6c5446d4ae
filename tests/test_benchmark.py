import sys

import pytest

from experiments.benchmarks.bench import Bench, cost_of, files_in
from plant_models import PlantModelsError
from plant_models.data.sources import read_source


def test_a_cost_is_the_childs_own():
    cost = cost_of(sys.executable, "-c", "held = b'x' * 100_000_000; print('{\"seconds\": 3}')")
    assert 100 < cost.megabytes < 150 and cost.told == {"seconds": 3}
    with pytest.raises(PlantModelsError, match="broken"):
        cost_of(sys.executable, "-c", "exit('broken')")


def test_benchmark_photos_cover_the_classes(leaves, tmp_path):
    bench = Bench(read_source(leaves / "photos"), tmp_path, None)
    first, every = ({link.resolve() for link in files_in(bench.linked(count))} for count in (4, 100))
    assert len({photo.parent for photo in first}) == 4 and len(every) == 48
