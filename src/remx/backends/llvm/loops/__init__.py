"""Kernels that pass over their elements once: fused loops, updates, dropout and copies."""
