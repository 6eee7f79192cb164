# halo_simd_sources(<target> <source>...) compiles the sources once for each SIMD level of
# core/simd/simd_level.h, with HALO_SIMD defined as the level's name, and adds them to the target.
include_guard(GLOBAL)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(HALO_X86_LEVELS avx2 avx512 CACHE INTERNAL "")
else()
  set(HALO_X86_LEVELS "" CACHE INTERNAL "")
endif()

function(halo_simd_sources target)
  set(flags_avx2 -mavx2 -mfma)
  set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512vl -mavx512bw)
  foreach(level IN ITEMS baseline ${HALO_X86_LEVELS})
    set(objects ${target}_${level})
    add_library(${objects} OBJECT EXCLUDE_FROM_ALL ${ARGN})
    # The objects compile as the target's own sources do. To link it would make a cycle.
    foreach(setting IN ITEMS INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS)
      set_property(TARGET ${objects} PROPERTY ${setting} $<TARGET_PROPERTY:${target},${setting}>)
    endforeach()
    target_compile_definitions(${objects} PRIVATE HALO_SIMD=${level})
    target_compile_options(${objects} PRIVATE ${flags_${level}} -ffp-contract=fast -fno-math-errno)
    if(NOT level STREQUAL "baseline")
      # Tools that read the compile commands need see each source only once.
      set_target_properties(${objects} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    endif()
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${objects}>)
  endforeach()
endfunction()
