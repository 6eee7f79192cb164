# The tests. Each folder adds its own.
add_subdirectory(sw)
