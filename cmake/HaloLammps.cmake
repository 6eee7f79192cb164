# Finds the LAMMPS to build the plugin for, and defines what compiles against it:
#   halo_lammps_headers   always, if there is a LAMMPS
#   halo_kokkos_headers   if it has a Kokkos that halo/kk can use; else halo_no_kokkos_reason says why
# Neither links anything. The plugin takes LAMMPS, MPI and Kokkos from the process that loads it.
set(LAMMPS_SOURCE_DIR "" CACHE PATH "The LAMMPS source tree, or its src folder")
set(LAMMPS_BINARY_DIR "" CACHE PATH "A CMake build of LAMMPS to take flags, MPI and Kokkos from")
set(LAMMPS_KOKKOS_BINARY_DIR "" CACHE PATH "A second build of the same LAMMPS, with Kokkos")
set(LAMMPS_WHEEL_DIR "" CACHE PATH "The folder of the Python package lammps, from its wheel")

include(HaloKokkos)
include(HaloLammpsBuild)
include(HaloLammpsRelease)
include(HaloLammpsWheel)

if(LAMMPS_BINARY_DIR)
  halo_read_lammps_build(${LAMMPS_BINARY_DIR} halo_lammps)
  if(NOT LAMMPS_SOURCE_DIR)
    set(LAMMPS_SOURCE_DIR ${halo_lammps_SOURCE})
  endif()
elseif(LAMMPS_SOURCE_DIR)
  set(LAMMPS_SIZES smallbig CACHE STRING "The integer sizes that LAMMPS was built with")
  string(TOUPPER LAMMPS_${LAMMPS_SIZES} halo_lammps_DEFINES)
  set(halo_lammps_STANDARD 17)
elseif(halo_wheel)
  halo_read_lammps_wheel(${halo_wheel} halo_lammps)
else()
  message(STATUS "No LAMMPS_SOURCE_DIR: building the engine without the plugin")
  return()
endif()

if(NOT halo_wheel)
  halo_read_lammps_version(${LAMMPS_SOURCE_DIR} halo_lammps)
endif()
halo_check_lammps_release(halo_lammps)
halo_write_lammps_features(${halo_lammps_SRC} ${PROJECT_BINARY_DIR}/generated)
if(LAMMPS_BINARY_DIR)
  halo_read_lammps_version(${halo_lammps_SOURCE} halo_built)
  if(NOT halo_built_DATE EQUAL halo_lammps_DATE)
    message(FATAL_ERROR "LAMMPS_SOURCE_DIR has LAMMPS ${halo_lammps_VERSION}, but "
                        "LAMMPS_BINARY_DIR was built from ${halo_built_VERSION}.")
  endif()
endif()

# Development builds share one date for months, so their commit tells them apart.
if(halo_lammps_DEVELOPMENT AND EXISTS ${LAMMPS_BINARY_DIR}/styles/lmpgitversion.h)
  set(halo_git_header ${LAMMPS_BINARY_DIR}/styles/lmpgitversion.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${halo_git_header})
  file(STRINGS ${halo_git_header} halo_line REGEX "git_commit")
  if(halo_line MATCHES "return \"([0-9a-f]+)\"")
    set(halo_lammps_COMMIT ${CMAKE_MATCH_1})
  endif()
endif()

set(halo_no_kokkos_reason
    "the plugin was built without Kokkos (give CMake -DLAMMPS_BINARY_DIR=<this LAMMPS's build>)")
if(LAMMPS_KOKKOS_BINARY_DIR)
  halo_find_kokkos(${LAMMPS_KOKKOS_BINARY_DIR})
elseif(LMP_KOKKOS IN_LIST halo_lammps_DEFINES)
  halo_find_kokkos(${LAMMPS_BINARY_DIR})
endif()

# The plain styles see nothing of Kokkos, so they serve a LAMMPS with or without it.
list(FILTER halo_lammps_DEFINES EXCLUDE REGEX KOKKOS)
add_library(halo_lammps_headers INTERFACE)
target_include_directories(halo_lammps_headers SYSTEM INTERFACE ${halo_lammps_SRC}
                                                                ${halo_lammps_INCLUDES})
target_include_directories(halo_lammps_headers INTERFACE ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(halo_lammps_headers INTERFACE ${halo_lammps_DEFINES})
target_compile_features(halo_lammps_headers INTERFACE cxx_std_${halo_lammps_STANDARD})
halo_add_mpi_header(halo_lammps_headers "${halo_lammps_INCLUDES}" "${LAMMPS_BINARY_DIR}")

if(TARGET halo_kokkos_headers)
  message(STATUS "Building the plugin for LAMMPS ${halo_lammps_VERSION}, with halo/kk")
else()
  message(STATUS "Building the plugin for LAMMPS ${halo_lammps_VERSION}, without halo/kk")
endif()
