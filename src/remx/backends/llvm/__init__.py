"""Our own kernels, written as Python arithmetic on vectors and compiled by LLVM at run time."""
