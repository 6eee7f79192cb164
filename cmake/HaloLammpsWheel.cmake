# The LAMMPS wheel, which has headers but no source. Sets halo_wheel to its folder if the plugin is
# to be built for it: LAMMPS_WHEEL_DIR, or under pip the one that pip provides for the build.
set(halo_wheel "")
if(NOT LAMMPS_BINARY_DIR AND NOT LAMMPS_SOURCE_DIR)
  if(LAMMPS_WHEEL_DIR)
    file(REAL_PATH ${LAMMPS_WHEEL_DIR} halo_wheel)
  elseif(SKBUILD)
    execute_process(
      COMMAND ${Python_EXECUTABLE} -c
              "import importlib.util as u; print(u.find_spec('lammps').submodule_search_locations[0])"
      OUTPUT_VARIABLE halo_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    # Without build isolation, a wheel that lacks its MPI is no reason to fail.
    if(EXISTS ${halo_package}/include/lammps/pair.h
       AND (MPI_HOME OR EXISTS ${halo_package}/../../../../include/mpi.h))
      set(halo_wheel ${halo_package})
    endif()
  endif()
endif()

# Sets what halo_read_lammps_build and halo_read_lammps_version do, and <out>_MPI_HOME. MPI_HOME
# names another MPI than the wheel's MPICH, for another build of the same release.
function(halo_read_lammps_wheel wheel out)
  set(config ${wheel}/cmake/LAMMPS)
  if(NOT EXISTS ${config}/LAMMPSConfigVersion.cmake OR NOT EXISTS ${wheel}/include/lammps/pair.h)
    message(FATAL_ERROR "${wheel} is not the folder of a LAMMPS wheel with headers.")
  endif()
  file(READ ${config}/LAMMPSConfigVersion.cmake text)
  string(REGEX MATCH "PACKAGE_VERSION \"([0-9]+)\\.([0-9]+)\\.([0-9]+)" _ "${text}")
  math(EXPR date "${CMAKE_MATCH_1} * 10000 + ${CMAKE_MATCH_2} * 100 + ${CMAKE_MATCH_3}")
  math(EXPR start "3 * (${CMAKE_MATCH_2} - 1)")
  string(SUBSTRING JanFebMarAprMayJunJulAugSepOctNovDec ${start} 3 month)
  set(${out}_VERSION "${CMAKE_MATCH_3} ${month} ${CMAKE_MATCH_1}" PARENT_SCOPE)
  set(${out}_DATE ${date} PARENT_SCOPE)

  set(mpi ${MPI_HOME})
  if(NOT mpi)
    cmake_path(SET mpi NORMALIZE ${wheel}/../../../..)  # above lib/pythonX.Y/site-packages
  endif()
  if(NOT EXISTS ${mpi}/include/mpi.h)
    message(FATAL_ERROR "There is no ${mpi}/include/mpi.h. Install lammps[mpi], or give MPI_HOME.")
  endif()
  file(READ ${config}/LAMMPS_Targets.cmake text)
  string(REGEX MATCH "LAMMPS_(SMALL|BIG)BIG" sizes "${text}")
  set(${out}_DEFINES ${sizes} MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX PARENT_SCOPE)
  set(${out}_SRC ${wheel}/include/lammps PARENT_SCOPE)
  set(${out}_INCLUDES ${mpi}/include PARENT_SCOPE)
  set(${out}_STANDARD 17 PARENT_SCOPE)
  set(${out}_MPI_HOME ${mpi} PARENT_SCOPE)
endfunction()
