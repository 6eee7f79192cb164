add_subdirectory(core)
add_subdirectory(hipnn)
add_subdirectory(models)
