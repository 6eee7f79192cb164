# Tells the releases of LAMMPS apart. src/lammps/releases.h holds the code that depends on them.

# Sets <out>_SRC, <out>_VERSION as "4 Feb 2025", <out>_DEVELOPMENT, and <out>_DATE as the number
# that lammps_version() gives, such as 20250204.
function(halo_read_lammps_version tree out)
  find_path(src version.h PATHS ${tree}/src ${tree} NO_DEFAULT_PATH NO_CACHE)
  if(NOT src OR NOT EXISTS ${src}/lammpsplugin.h)
    message(FATAL_ERROR "${tree} is neither a LAMMPS source tree nor its src folder.")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${src}/version.h)
  file(READ ${src}/version.h header)
  if(NOT header MATCHES "LAMMPS_VERSION \"(([0-9]+) ([A-Za-z][a-z][a-z])[a-z]* ([0-9]+))")
    message(FATAL_ERROR "${src}/version.h gives no date that pair_halo can read.")
  endif()
  set(${out}_VERSION "${CMAKE_MATCH_1}" PARENT_SCOPE)
  string(FIND JanFebMarAprMayJunJulAugSepOctNovDec ${CMAKE_MATCH_3} month)
  math(EXPR date "${CMAKE_MATCH_4} * 10000 + (${month} / 3 + 1) * 100 + ${CMAKE_MATCH_2}")

  set(development OFF)
  if(header MATCHES "\n#define LAMMPS_UPDATE \"Development\"")
    set(development ON)
    # Newer releases date a development build one day after the release that it follows.
    halo_lammps_has(later ${src}/lammps.cpp "\\+\\+num_ver")
    math(EXPR date "${date} + ${later}")
  endif()
  set(${out}_SRC ${src} PARENT_SCOPE)
  set(${out}_DATE ${date} PARENT_SCOPE)
  set(${out}_DEVELOPMENT ${development} PARENT_SCOPE)
endfunction()

function(halo_check_lammps_release lammps)
  set(known "4 Feb 2025" "22 Jul 2025" "4 Jul 2026" "30 Sep 2026")
  list(JOIN known ", " names)
  set(version ${${lammps}_VERSION})
  if(${lammps}_DATE LESS 20250204)
    message(FATAL_ERROR "pair_halo needs LAMMPS 4 Feb 2025 or newer, not ${version}.")
  elseif(NOT version IN_LIST known)
    message(WARNING "pair_halo does not know LAMMPS ${version}; it knows ${names}. It will be built "
                    "for the features that this release has. Run halo/check before you trust it.")
  elseif(${lammps}_DEVELOPMENT)
    message(NOTICE "pair_halo: this is a development build after LAMMPS ${version}. Build pair_halo "
                   "again whenever you update LAMMPS.")
  endif()
endfunction()

# Sets <out> to 1 if the file has the pattern, else to 0.
function(halo_lammps_has out file pattern)
  set(lines "")
  if(EXISTS ${file})
    file(STRINGS ${file} lines LIMIT_COUNT 1 REGEX "${pattern}")
  endif()
  string(COMPARE NOTEQUAL "${lines}" "" found)
  set(${out} ${found} PARENT_SCOPE)
endfunction()

function(halo_write_lammps_features src folder)
  halo_lammps_has(HALO_LAMMPS_HAS_STYLE_MAPS ${src}/force.h "\\*pair_map")
  halo_lammps_has(HALO_KOKKOS_HAS_PRECISIONS ${src}/KOKKOS/kokkos_type.h KK_ACC_FLOAT)
  halo_lammps_has(HALO_KOKKOS_HAS_LEGACY_COMM ${src}/KOKKOS/kokkos.h forward_pair_comm_legacy)
  file(CONFIGURE OUTPUT ${folder}/lammps_features.h CONTENT [[
#pragma once
#cmakedefine01 HALO_LAMMPS_HAS_STYLE_MAPS
#cmakedefine01 HALO_KOKKOS_HAS_PRECISIONS
#cmakedefine01 HALO_KOKKOS_HAS_LEGACY_COMM
]])
endfunction()

# Sets <out> to the internals of the KOKKOS package that halo/kk uses and this LAMMPS lacks.
function(halo_missing_kokkos_names src out)
  set(missing "")
  foreach(need kokkos.h:gpu_aware_flag kokkos.h:forward_pair_comm_
               comm_tiled_kokkos.h:k_buf_send kokkos_base.h:pack_reverse_comm_kokkos)
    string(REGEX MATCH "(.*):(.*)" _ ${need})
    set(name "${CMAKE_MATCH_2} in ${CMAKE_MATCH_1}")
    halo_lammps_has(found ${src}/KOKKOS/${CMAKE_MATCH_1} ${CMAKE_MATCH_2})
    if(NOT found)
      list(APPEND missing ${name})
    endif()
  endforeach()
  list(JOIN missing ", " missing)
  set(${out} "${missing}" PARENT_SCOPE)
endfunction()
