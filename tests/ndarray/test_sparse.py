import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import mxnet as mx
from mxnet import nd

DENSE = np.array([[0, 1, 0, 2], [0, 0, 0, 0], [3, 0, 0, 0]], "float32")
SCIPY = scipy.sparse.csr_matrix(DENSE)


@pytest.mark.parametrize(
    "source",
    [DENSE, nd.array(DENSE), SCIPY, SCIPY.tocoo(), (SCIPY.data, SCIPY.indices, SCIPY.indptr),
     (SCIPY.data, SCIPY.nonzero())],
)  # fmt: skip
def test_every_way_to_a_csr_matrix(source):
    matrix = nd.sparse.csr_matrix(source)
    matrix.check_format()
    for part in ("data", "indices", "indptr"):
        assert_array_equal(getattr(matrix, part), getattr(SCIPY, part))
    assert_array_equal(matrix.asscipy().toarray(), DENSE)
    assert_array_equal(matrix[1:], DENSE[1:])
    assert_array_equal(matrix[-1], DENSE[-1:])


def test_row_sparse_stores_only_its_rows():
    array = nd.sparse.row_sparse_array((DENSE[[0, 2]], [0, 2]))
    assert_array_equal(array, DENSE)
    assert array.indices.asnumpy().tolist() == [0, 2]
    assert repr(array) == "\n<RowSparseNDArray 3x4 @cpu(0)>"
    assert nd.zeros((10**9, 10**3), stype="row_sparse").data.shape == (0, 1000)


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_the_storage_type_survives_copies_and_writes(stype):
    array = nd.zeros(DENSE.shape, stype=stype)
    array[:] = DENSE / 2
    array *= 2
    copies = (
        array.copy(),
        array.astype("int32"),
        nd.array(array),
        pickle.loads(pickle.dumps(array)),
    )
    for twin in (array, *copies):
        assert twin.stype == stype
        assert_array_equal(twin.tostype("default"), DENSE)
    assert_array_equal(nd.dot(array, nd.array(DENSE.T)) + 1, DENSE @ DENSE.T + 1)


def test_invalid_structures_are_refused():
    for parts in (([1], [4], [0, 1]), ([1, 2], [0], [0, 1]), ([1], [0], [1, 1])):
        with pytest.raises(mx.MXNetError, match="invalid csr"):
            nd.sparse.csr_matrix(parts, shape=(1, 4))
    with pytest.raises(mx.MXNetError, match="ascend"):
        nd.sparse.row_sparse_array(([[1], [2]], [1, 0])).check_format()
