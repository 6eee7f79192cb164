# LAMMPS opens every file named *plugin.so, so only the loader has such a name.
function(halo_plugin_library target)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/plugin
                                             LINK_DEPENDS ${exports} BUILD_RPATH_USE_ORIGIN ON)
  # Any instance's `clear` closes all plugins, also under other instances that still use them.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:--version-script=${exports})
  install(TARGETS ${target} LIBRARY DESTINATION ${HALO_INSTALL_PLUGINDIR})
endfunction()

add_library(pair_halo SHARED styles.cpp)
target_link_libraries(pair_halo PRIVATE halo_styles)
halo_plugin_library(pair_halo)

add_library(haloplugin MODULE loader.cpp)
set_target_properties(haloplugin PROPERTIES PREFIX "")
target_include_directories(haloplugin PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(haloplugin PRIVATE halo_lammps_headers ${CMAKE_DL_LIBS})
configure_file(built_for.h.in ${PROJECT_BINARY_DIR}/generated/built_for.h @ONLY)
halo_plugin_library(haloplugin)
add_dependencies(haloplugin pair_halo)

if(TARGET halo_kokkos_headers)
  add_library(pair_halo_kokkos MODULE kokkos_styles.cpp ../device/adapt_masks.cpp
                                      ../styles/fix_halo_positions_kokkos.cpp)
  set_source_files_properties(kokkos_styles.cpp PROPERTIES LANGUAGE ${halo_kokkos_language})
  set_target_properties(pair_halo_kokkos PROPERTIES ${halo_kokkos_language}_STANDARD
                                                    ${halo_kokkos_standard})
  if(halo_kokkos_architecture)
    set_target_properties(pair_halo_kokkos PROPERTIES CUDA_ARCHITECTURES
                                                      ${halo_kokkos_architecture}-real)
  endif()
  target_include_directories(pair_halo_kokkos PRIVATE ${PROJECT_SOURCE_DIR}/src
                                                      ${PROJECT_BINARY_DIR}/generated)
  target_link_libraries(pair_halo_kokkos PRIVATE pair_halo halo_kokkos_headers)
  halo_plugin_library(pair_halo_kokkos)
  add_dependencies(haloplugin pair_halo_kokkos)
else()
  file(REMOVE ${PROJECT_BINARY_DIR}/plugin/libpair_halo_kokkos.so)  # of an earlier LAMMPS
endif()
