# The styles, but for halo/kk in styles/pair_halo_kokkos.cpp. They know nothing of plugins.
add_library(halo_styles OBJECT
  check/finite_differences.cpp
  check/halo_check.cpp
  check/reference_copy.cpp
  comm/collective.cpp
  comm/courier.cpp
  comm/direct_exchange.cpp
  comm/ghost_exchange.cpp
  comm/messenger.cpp
  comm/relay_exchange.cpp
  device/placement.cpp
  input/model_choice.cpp
  input/model_source.cpp
  input/other_commands.cpp
  input/restart_record.cpp
  input/style_options.cpp
  isolated_atoms.cpp
  log/stage_profile.cpp
  log/style_log.cpp
  neighbor/list_choice.cpp
  neighbor/list_feed.cpp
  styles/chosen_pair.cpp
  styles/compute_halo_atom.cpp
  styles/compute_halo_dipole.cpp
  styles/fix_halo_efield.cpp
  styles/fix_halo_flux.cpp
  styles/model_compute.cpp
  styles/pair_halo.cpp
  subdomain.cpp)
target_link_libraries(halo_styles PUBLIC halo_lammps_headers halo_models halo_spaces
                                         ${CMAKE_DL_LIBS})
# This is glue: its speed does not matter, and it is quicker to compile so.
target_compile_options(halo_styles PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
if(HALO_CUDA)
  target_include_directories(halo_styles SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})  # NVTX
endif()

add_subdirectory(plugin)
