"""oneDNN, through its C API."""
