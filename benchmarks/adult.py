"""c_svm beside scikit-learn's SVC on adult: SVMOPT_DATA=folder python benchmarks/adult.py"""

import resource
import sys

from datasets import public
from kernels import gap_of, ours
from sklearn.svm import SVC
from timing import best_time, ratio, timed

if (data := public("adult")) is None:
    sys.exit(
        "Set SVMOPT_DATA to a folder that holds adult.trn.bz2, from the X-DataInitiative/tick-datasets repository."
    )
X, y = data
params = {"C": 1, "gamma": 0.05}
_, seconds, cell = ours("c_svm", X, y, **params)
print(f"svmopt  {cell}, peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
for layout, given in (("sparse", X), ("dense", X.toarray())):
    peer, took = best_time(lambda: SVC(cache_size=2000, **params).fit(given, y))
    print(f"SVC     {timed(took, gap_of(peer, X, y, params))} on {layout} rows: {ratio(took / seconds)} as long")
