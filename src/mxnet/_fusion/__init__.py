"""MXNet's fused `_sg_mkldnn_*` nodes, which are the layers of its quantized graphs.

In float32 they gain nothing, since the compiler fuses every graph in its own way.
"""
