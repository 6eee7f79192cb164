# The tests. Each folder adds its own.
