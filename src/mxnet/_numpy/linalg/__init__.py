"""The families of functions in `np.linalg`."""
