"""The families of functions in `np.random`."""
