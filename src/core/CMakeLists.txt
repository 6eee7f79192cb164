include(HaloSimd)
find_package(nlohmann_json 3.9 REQUIRED)

add_library(halo_core STATIC
  choice.cpp processor.cpp units.cpp
  coulomb/host_sum.cpp coulomb/transforms.cpp coulomb/tuning.cpp
  edges/edge_forces.cpp edges/graph.cpp edges/program_evaluator.cpp
  io/field.cpp io/input_file.cpp io/parameter_file.cpp io/read_units.cpp
  memory/control_group.cpp memory/host_memory.cpp
  search/lattice.cpp search/neighbor_search.cpp search/structure_list.cpp
  simd/simd_level.cpp)
halo_simd_sources(halo_core edges/edge_loops.cpp)
set_source_files_properties(search/neighbor_search.cpp PROPERTIES COMPILE_OPTIONS -fno-math-errno)
# Counting and listing an atom's images must round alike.
set_source_files_properties(search/structure_list.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
set_source_files_properties(cuda/processor.cu PROPERTIES COMPILE_OPTIONS --fmad=false)
set_source_files_properties(coulomb/host_sum.cpp PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-fopenmp-simd")
set_source_files_properties(cuda/coulomb_transforms.cpp PROPERTIES
                            COMPILE_DEFINITIONS HALO_CUDA_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
target_include_directories(halo_core PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(halo_core PUBLIC nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
if(NOT HALO_X86_LEVELS)
  target_compile_definitions(halo_core PUBLIC HALO_BASELINE_ONLY)
endif()

if(HALO_CUDA)
  add_subdirectory(cuda)
else()
  target_sources(halo_core PRIVATE no_gpu.cpp)
endif()

find_package(OpenMP COMPONENTS CXX)
if(OpenMP_CXX_FOUND)
  target_link_libraries(halo_core PUBLIC OpenMP::OpenMP_CXX)
endif()
