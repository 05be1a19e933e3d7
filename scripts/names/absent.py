"""Why remx lacks a name of MXNet's. Each pattern is matched against the end of the dotted path."""

REASONS = {
    "serve the C API, and there is no C library": r"""
        \w+Handle c_\w+ ctypes\w* CFUNCTYPE POINTER Structure pointer mx_(u?int\w*|float\w*)
        check_call py_str MXCallbackList (py_|native_)array (autograd|operator|rtc)\.(array|cast)
        error_types register_error error\.register c2pyerror get_last_ffi_error mxnet\.api cython
        DL(Context|DataType|Tensor|ManagedTensor) dl_managed_tensor_deleter (NDArray|Symbol)Base
        Symbol\.handle library\.\w+ ndarray\.register MXDataIter\.debug_skip_load
    """,
    "need a GPU, TVM or Lua Torch": r"""
        rtc\.\w+ get_cuda_compute_capability tvmop\.\w+ mxnet\.space mxnet\.(torch|th)
    """,
    "serve parameter servers, which MPI replaces": r"""
        kvstore_server KVStoreServer (set|profiler)_kvstore_handle
    """,
    "scale float16 losses, and only bfloat16 trains": r"loss_scaler LossScaler",
    "write MXNet's documentation, or are its empty signatures for editors": r"""
        gen_\w+ ndarray_doc symbol_doc\.\w+Doc build_param_doc add_fileline_to_docstring
    """,
    "fail in MXNet 1.9.1 itself": r"ndarray\.imdecode Symbol\.gradient",
    "NumPy has removed": r"mirr npv ppmt pv rate",
    "sample graphs for DGL, and are not written": r"dgl_\w+ edge_id",
    "are libraries that remx does not depend on": r"""
        cv2 copyMakeBorder requests bokeh Bokeh_Failed_To_Import pd SKLEARN_INSTALLED BASE_ESTIMATOR
    """,
    "would replace the program's own `numpy` in a star import": r"""
        (ndarray|symbol)\.\*numpy(_extension)?
    """,
    "are steps of MXNet's own implementation": r"""
        with_metaclass classproperty C locationError backward_\w+ numpy_op_fallback
        indexing_key_expand_implicit_axes get_indexing_dispatch_code get_oshape_of_gather_nd_op
        check_boolean_array_dimension wrap_np_(unary|binary)_func np_ufunc_legal_option gs_retain
        numpy\.(arrayprint|function_base|stride_tricks) io\.utils import_onnx GraphProto
        (rebuild|reduce)_(np_)?ndarray ConnectionWrapper (worker|fetcher)_loop_v1 DataLoaderV1
        PearsonCorrelation\.(reset_micro|update_cov|update_variance) bind_exec decide_slices
        SequentialRNNCell\.hybrid_forward DummyIter\.(get\w+|iter_next)
    """,
    "an operator namespace imports for its own use": r"""
        (ndarray|symbol)\.contrib\.(mx|current_context|uniform|ndarray|[sS]ymbol|AttrScope)
        op\.CachedOp mxnet\.np_symbol (ndarray|symbol)(\.numpy\w*)?\.random\.current_context
        (ndarray|symbol)\.random\.numeric_types ndarray\.numpy\.random\.NDArray
    """,
    "each instance has them, though the class does not": r"Estimator\.logger PCC\.\w*sum_metric",
}
