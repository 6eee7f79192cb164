add_subdirectory(core)
add_subdirectory(hipnn)
add_subdirectory(sw)
add_subdirectory(models)
