"""Runs the checkout on other platforms' Pythons, and checks that its dependencies exist for them."""
