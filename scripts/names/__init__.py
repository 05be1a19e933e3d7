"""Compares the public modules and names of MXNet 1.9.1's package with ours."""
