add_library(halo_core STATIC)
target_include_directories(halo_core PUBLIC ${PROJECT_SOURCE_DIR}/src)

target_sources(halo_core PRIVATE no_gpu.cpp)
