"""The GCN-GAT paper's potato leaves, already split. The set named `potato` is PlantVillage's."""

from data_prep.data_set import DataSet

DATA_SETS = (
    DataSet(
        "potato-1200",
        "as used in arXiv 2504.04764",
        "see its Kaggle page",
        "Kaggle, probably the data set muhammadardiputra/potato-leaf-disease-dataset",
        photos=1200,
        classes=3,
        published={"gcn": 94.77, "gat": 92.33, "gcn-gat": 98.11},
    ),
)
