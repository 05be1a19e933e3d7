"""Loops and branches: what `nd.contrib` and `sym.contrib` share, and the operators in graphs."""
