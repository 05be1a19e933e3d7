"""Turns a typed graph into a Plan: rewrites, layout choice and a memory plan."""
