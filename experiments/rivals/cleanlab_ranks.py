"""Replaces the labels and probabilities in a file with cleanlab's orders of the photos, the most suspect first."""

import sys

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores

if __name__ == "__main__":
    given = dict(np.load(sys.argv[1]))
    arguments = given["labels"], given["probabilities"]
    orders = {
        "cleanlab, quality scores": np.argsort(get_label_quality_scores(*arguments)),
        "cleanlab, label issues": find_label_issues(*arguments, return_indices_ranked_by="self_confidence", n_jobs=1),
    }
    np.savez(sys.argv[1], **orders)
