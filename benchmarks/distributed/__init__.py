"""What training across ranks costs. docs/distributed.md explains the figures."""
