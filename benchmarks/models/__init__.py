"""Whole models of different kinds, beside MXNet."""
