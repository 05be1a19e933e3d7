"""What kernels are written in: values whose operators write LLVM IR, and a builder."""
