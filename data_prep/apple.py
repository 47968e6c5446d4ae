"""Apple leaves: Plant Pathology 2020 and 2021, and the small set of the GCN-GAT paper."""

from dataclasses import replace

from data_prep.data_set import DataSet
from data_prep.downloads import kaggle

_RULES = "the competition's rules, on Kaggle"

# CBAM-VGG16's 95.42 is on 3,644 photos, of which only these have public labels, so it is not listed.
APPLE = DataSet(
    "apple",
    "Thapa, Snavely, Belongie and Khan, arXiv 2004.11958",
    _RULES,
    "the Kaggle competition plant-pathology-2020-fgvc7, which needs a login and its rules accepted",
    photos=1821,
    classes=4,
    download=kaggle("plant-pathology-2020-fgvc7"),
    published={"plantxvit": 93.55},
)

# A leaf with several diseases has them all in one cell, and each combination is a class.
APPLE_2021 = DataSet(
    "apple2021",
    "Plant Pathology 2021 (FGVC8)",
    _RULES,
    "the Kaggle competition plant-pathology-2021-fgvc8, which needs a login and its rules accepted",
    photos=18632,
    download=kaggle("plant-pathology-2021-fgvc8"),
)

# The same photos, for learning the six labels apart with `--task multi-label`.
APPLE_2021_MULTI = replace(APPLE_2021, name="apple2021_multi", classes=6, same_download_as="apple2021")

APPLE_480 = DataSet(
    "apple-480",
    "as used in arXiv 2504.04764",
    "see its Kaggle page",
    "Kaggle, probably the data set mhantor/apple-leaf-diseases",
    photos=480,
    classes=3,
    published={"gcn": 92.71, "gat": 82.03, "gcn-gat": 99.73},
)

DATA_SETS = (APPLE, APPLE_2021, APPLE_2021_MULTI, APPLE_480)
