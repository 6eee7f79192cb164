# Array operations on the host and the GPU, and the plan of the halo; they include nothing of LAMMPS.
add_library(halo_spaces STATIC halo_plan.cpp host_space.cpp)
target_link_libraries(halo_spaces PUBLIC halo_core)
if(HALO_CUDA)
  target_sources(halo_spaces PRIVATE cuda_space.cu)
else()
  target_sources(halo_spaces PRIVATE no_cuda_space.cpp)
endif()

# The styles, but for halo/kk in pair_halo_kokkos.cpp. They know nothing of plugins.
add_library(halo_styles OBJECT
  check/finite_differences.cpp
  check/reference_copy.cpp
  chosen_pair.cpp
  collective.cpp
  compute_halo_atom.cpp
  compute_halo_dipole.cpp
  direct_exchange.cpp
  driver.cpp
  fix_halo_efield.cpp
  fix_halo_flux.cpp
  halo_check.cpp
  host_list.cpp
  kspace_link.cpp
  model_source.cpp
  pair_halo.cpp
  placement.cpp
  relay_exchange.cpp
  restart_record.cpp
  script_checks.cpp
  stage_profile.cpp
  style_options.cpp)
target_link_libraries(halo_styles PUBLIC halo_lammps_headers halo_models halo_spaces
                                         ${CMAKE_DL_LIBS})
# This is glue: its speed does not matter, and it is quicker to compile so.
target_compile_options(halo_styles PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
if(HALO_CUDA)
  target_include_directories(halo_styles SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})  # NVTX
endif()

add_subdirectory(plugin)
