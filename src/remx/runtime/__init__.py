"""Eager dispatch, the gradient tape, the engines and compiled functions."""
