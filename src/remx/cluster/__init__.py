"""The processes of a job, and what they send each other over MPI. Values here are NumPy's."""
