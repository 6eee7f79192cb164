# Options, languages and the compiler settings that every target shares.
include(CheckLanguage)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

option(HALO_TESTS "Build the tests" OFF)

if(NOT DEFINED HALO_CUDA)
  check_language(CUDA)
endif()
string(COMPARE NOTEQUAL "${CMAKE_CUDA_COMPILER}" NOTFOUND halo_has_nvcc)
option(HALO_CUDA "Build the CUDA kernels" ${halo_has_nvcc})
if(HALO_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
  endif()
  enable_language(CUDA)
  set(CMAKE_CUDA_STANDARD 17)
  # The static runtime opens the driver on first use, so the plugin loads where there is none.
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  find_package(CUDAToolkit REQUIRED)
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
endif()

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")

option(HALO_SANITIZE "Build the host code with AddressSanitizer and UBSan" OFF)
if(HALO_SANITIZE)
  set(halo_sanitize -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${halo_sanitize}>")
  add_link_options(${halo_sanitize})
endif()

include(GNUInstallDirs)
set(HALO_INSTALL_PLUGINDIR ${CMAKE_INSTALL_LIBDIR}/pair_halo)
set(CMAKE_INSTALL_RPATH $ORIGIN)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
