"""Other projects' own tests, run on remx and on MXNet 1.9.1."""
