add_subdirectory(core)
add_subdirectory(hipnn)
