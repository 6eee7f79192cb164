add_library(halo_hipnn STATIC schedule.cpp)
target_link_libraries(halo_hipnn PUBLIC halo_core)

target_sources(halo_hipnn PRIVATE no_cuda.cpp)
