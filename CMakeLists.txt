cmake_minimum_required(VERSION 3.22)
project(pair_halo VERSION 0.1.0 LANGUAGES C CXX)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(HaloOptions)
if(HALO_IN_LAMMPS)  # see cmake/HaloInLammps.cmake
  add_subdirectory(src)
  return()
endif()
include(HaloLammps)

add_subdirectory(src)
include(HaloEnvironment)
include(HaloInstall)

if(HALO_TESTS)
  enable_testing()
  add_subdirectory(unittest)
endif()
