# The tests. Each folder adds its own.
include(HaloPytest)
add_subdirectory(lammps)
add_subdirectory(parity)
add_subdirectory(python)
add_subdirectory(sw)
add_subdirectory(engine)
add_subdirectory(install)
add_subdirectory(torch)
