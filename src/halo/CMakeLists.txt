# Array operations on the host and the GPU, and the plan of the halo; they include nothing of LAMMPS.
add_library(halo_spaces STATIC halo_plan.cpp host_space.cpp position_plan.cpp requests.cpp)
target_link_libraries(halo_spaces PUBLIC halo_core)
if(HALO_CUDA)
  target_sources(halo_spaces PRIVATE atom_sums.cu cuda_space.cu)
endif()
