# Compiles the styles into LAMMPS itself, for sites without the PLUGIN package. Give LAMMPS's CMake
#   -DCMAKE_PROJECT_lammps_INCLUDE=<this file>
# It runs before LAMMPS defines anything, so what touches the target `lammps` is deferred.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH halo_root)
include(${CMAKE_CURRENT_LIST_DIR}/HaloLammpsRelease.cmake)
halo_read_lammps_version(${CMAKE_SOURCE_DIR}/.. halo_lammps)
halo_check_lammps_release(halo_lammps)

function(halo_add_engine)
  set(HALO_IN_LAMMPS ON)
  foreach(config RELEASE RELWITHDEBINFO)
    set(CMAKE_CXX_FLAGS_${config} "-O3 -DNDEBUG")  # as the kernels were tuned
  endforeach()
  # With this target defined, the project lists the styles' sources in halo_styles.
  add_library(halo_lammps_headers INTERFACE)
  add_subdirectory(${halo_root} pair_halo EXCLUDE_FROM_ALL)
endfunction()

function(halo_add_styles)
  set(folder ${halo_root}/src/lammps)
  set(generated ${CMAKE_BINARY_DIR}/pair_halo/generated)
  halo_write_lammps_features(${halo_lammps_SRC} ${generated})
  get_target_property(sources halo_styles SOURCES)
  if(PKG_KOKKOS)
    halo_missing_kokkos_names(${halo_lammps_SRC} missing)
    if(missing)
      message(FATAL_ERROR "pair_halo: this LAMMPS's KOKKOS package lacks ${missing}.")
    endif()
    list(APPEND sources device/adapt_masks.cpp styles/fix_halo_positions_kokkos.cpp
                        styles/pair_halo_kokkos.cpp)
  endif()
  list(TRANSFORM sources PREPEND ${folder}/)
  target_sources(lammps PRIVATE ${sources})
  target_include_directories(lammps PRIVATE ${halo_style_folders} ${halo_root}/src ${generated})
  target_compile_features(lammps PRIVATE cxx_std_17)
  target_link_libraries(lammps PRIVATE $<BUILD_INTERFACE:halo_models> $<BUILD_INTERFACE:halo_spaces>
                                       ${CMAKE_DL_LIBS})
  if(HALO_CUDA)
    target_include_directories(lammps SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  endif()

  # The engine looks for the LibTorch back end beside the binary that holds it.
  if(TARGET halo_torch)
    set_target_properties(halo_torch PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
    add_dependencies(lammps halo_torch)
    install(FILES $<TARGET_FILE:halo_torch> DESTINATION
            $<IF:$<BOOL:${BUILD_SHARED_LIBS}>,${CMAKE_INSTALL_LIBDIR},${CMAKE_INSTALL_BINDIR}>)
  endif()
endfunction()

# LAMMPS collects the headers of each kind of style in a global property.
file(GLOB_RECURSE halo_headers ${halo_root}/src/lammps/*.h)
if(NOT PKG_KOKKOS)
  list(FILTER halo_headers EXCLUDE REGEX "_kokkos\\.h$")
endif()
foreach(halo_header IN LISTS halo_headers)
  file(STRINGS ${halo_header} halo_line LIMIT_COUNT 1 REGEX "^#ifdef [A-Z]+_CLASS$")
  if(halo_line MATCHES " ([A-Z]+)_CLASS")
    set_property(GLOBAL APPEND PROPERTY ${CMAKE_MATCH_1} ${halo_header})
    cmake_path(GET halo_header PARENT_PATH halo_folder)
    list(APPEND halo_style_folders ${halo_folder})  # LAMMPS includes the header by its name alone
  endif()
endforeach()

halo_add_engine()
if(HALO_CUDA)
  enable_language(CUDA)  # here too, for LAMMPS to link the kernels
endif()
cmake_language(DEFER CALL halo_add_styles)
