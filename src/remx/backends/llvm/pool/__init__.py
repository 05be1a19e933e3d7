"""The threads that kernels run on. They never enter Python, and need no library beside it."""
