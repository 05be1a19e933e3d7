"""Accelerated kernels. A backend takes the nodes that it honours and declines the rest."""
