"""Changes to images, outside the graph: compiled if LLVM is there, and with the same bits if not."""
