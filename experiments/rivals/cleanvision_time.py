"""Prints the seconds that CleanVision takes to find a folder's exact and near copies, as JSON."""

import json
import sys
import time

from cleanvision import Imagelab

if __name__ == "__main__":
    began = time.perf_counter()
    Imagelab(sys.argv[1], verbose=False).find_issues({"exact_duplicates": {}, "near_duplicates": {}}, verbose=False)
    print(json.dumps({"seconds": time.perf_counter() - began}))
