add_library(halo_core STATIC)
target_include_directories(halo_core PUBLIC ${PROJECT_SOURCE_DIR}/src)

if(HALO_CUDA)
  add_subdirectory(cuda)
else()
  target_sources(halo_core PRIVATE no_gpu.cpp)
endif()
