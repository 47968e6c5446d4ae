"""Rice: the likely set of the CBAM-VGG16 paper, and the small set of the PlantXViT paper."""

from data_prep.data_set import DataSet
from data_prep.downloads import kaggle

DATA_SETS = (
    # The paper names no source for its 9,000 photos in 10 classes, so its figure is not listed.
    DataSet(
        "rice",
        "Paddy Doctor",
        "the competition's rules, on Kaggle",
        "the Kaggle competition paddy-disease-classification, which needs a login and its rules accepted",
        classes=10,
        download=kaggle("paddy-disease-classification"),
    ),
    DataSet(
        "rice-chen",
        "Chen et al., as used in arXiv 2207.07919",
        "ask its authors",
        "its authors (we know of no public copy), as a folder for each class",
        photos=560,
        classes=5,
        published={"plantxvit": 98.33},
    ),
)
