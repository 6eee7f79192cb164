add_library(halo_hipnn_model STATIC
  driver.cpp extent.cpp long_range_terms.cpp model.cpp overlap.cpp schedule.cpp
  cpu/block_loops.cpp cpu/chunks.cpp cpu/kernels.cpp cpu/moment_sums.cpp
  cpu/packed_block.cpp cpu/tile.cpp cpu/waves.cpp
  file/read_model.cpp file/read_network.cpp file/safetensors.cpp
  host/backend.cpp host/sorted_list.cpp
  reference/atom_block.cpp reference/kernels.cpp)
target_link_libraries(halo_hipnn_model PUBLIC halo_core)
halo_simd_sources(halo_hipnn_model cpu/simd/routines.cpp)

if(HALO_CUDA)
  add_subdirectory(cuda)
else()
  target_sources(halo_hipnn_model PRIVATE no_cuda.cpp)
endif()
