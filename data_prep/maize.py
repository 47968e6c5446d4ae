"""The PlantXViT paper's maize. The set named `maize` is PlantVillage's corn."""

from data_prep.data_set import DataSet

DATA_SETS = (
    DataSet(
        "maize-chen",
        "Chen et al., as used in arXiv 2207.07919",
        "see its repository",
        "probably Proj_data.rar in github.com/xtu502/maize-disease-identification",
        photos=481,
        classes=4,
        published={"plantxvit": 92.59},
    ),
)
