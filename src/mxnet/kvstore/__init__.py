"""Key-value stores, which sum gradients over contexts and hand the weights back."""

from mxnet.kvstore import base, kvstore
from mxnet.kvstore.base import KVStoreBase, TestStore, create
from mxnet.kvstore.kvstore import KVStore

__all__ = ["KVStore", "KVStoreBase", "TestStore", "base", "create", "kvstore"]
