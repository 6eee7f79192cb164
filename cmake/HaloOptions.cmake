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

set(halo_oldest_cuda 12.1)
set(halo_has_nvcc ON)
if(NOT DEFINED HALO_CUDA)
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    set(halo_has_nvcc OFF)
  else()
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE halo_nvcc_says)
    if(halo_nvcc_says MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_LESS halo_oldest_cuda)
      message(WARNING "The GPU kernels need CUDA ${halo_oldest_cuda} or newer, and "
                      "${CMAKE_CUDA_COMPILER} is ${CMAKE_MATCH_1}. Building for the CPU only.")
      set(halo_has_nvcc OFF)
    endif()
  endif()
endif()
option(HALO_CUDA "Build the CUDA kernels" ${halo_has_nvcc})
if(HALO_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
  endif()
  enable_language(CUDA)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS halo_oldest_cuda)
    message(FATAL_ERROR "HALO_CUDA needs CUDA ${halo_oldest_cuda} or newer, and "
                        "${CMAKE_CUDA_COMPILER} is ${CMAKE_CUDA_COMPILER_VERSION}.")
  endif()
  set(CMAKE_CUDA_STANDARD 17)
  # Kokkos 5 needs C++20. nvcc has it, but CMake knows that only from 3.25.2.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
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
