"""The GCN-GAT paper's sugarcane leaves. 210 of the files are exact copies of others."""

from data_prep.data_set import DataSet
from data_prep.downloads import kaggle

DATA_SETS = (
    DataSet(
        "sugarcane",
        "Daphal and Koli, doi 10.17632/9424skmnrk.1",
        "CC BY 4.0, as others report it",
        "Mendeley Data (9424skmnrk) or the Kaggle data set nirmalsankalana/sugarcane-leaf-disease-dataset",
        photos=2521,
        classes=5,
        download=kaggle("nirmalsankalana/sugarcane-leaf-disease-dataset"),
        published={"gcn": 64.63, "gat": 48.83, "gcn-gat": 91.03},
    ),
)
