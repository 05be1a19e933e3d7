from ops.domains import positive
from ops.samples import add

INPUTS = ((2, 4, 5, 3), (4,), (4,), (4,), positive(4))

for training in (False, True):
    add("_contrib_SyncBatchNorm", *INPUTS, fix_gamma=False, key="k", training=training)
add("_contrib_SyncBatchNorm", *INPUTS, output_mean_var=True, training=True)
