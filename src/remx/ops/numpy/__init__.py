"""The operators behind mx.np and npx, which follow NumPy's shapes and names."""
