"""Shows a Symbol as a table or as a drawing."""

from mxnet.visualization.drawing import plot_network
from mxnet.visualization.summary import print_summary

__all__ = ["plot_network", "print_summary"]
