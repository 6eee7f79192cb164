add_library(halo_hipnn_cuda OBJECT
  dense_double.cu envsum.cu first_layer.cu gather.cu plan.cu reduction.cu
  senders.cu term_kernels.cu fused/kernel.cu fused/block.cpp fused/weights.cpp
  backend.cpp basis.cpp block.cpp chain.cpp dense_weights.cpp interaction.cpp networks.cpp storage.cpp)

# Hopper's warpgroup products need code for that very GPU.
add_library(halo_hipnn_hopper OBJECT dense_float.cu)
set(architectures ${CMAKE_CUDA_ARCHITECTURES})
if(architectures STREQUAL "native" AND CMAKE_CUDA_ARCHITECTURES_NATIVE MATCHES "^[0-9]")
  set(architectures ${CMAKE_CUDA_ARCHITECTURES_NATIVE})
endif()
list(TRANSFORM architectures REPLACE "^90-real$" "90a-real")
list(TRANSFORM architectures REPLACE "^90$" "90a-real;90-virtual")
set_target_properties(halo_hipnn_hopper PROPERTIES CUDA_ARCHITECTURES "${architectures}")

foreach(target halo_hipnn_cuda halo_hipnn_hopper)
  target_link_libraries(${target} PRIVATE halo_core)
  # Quotients and roots within 2 ulp, with no slow paths. Double precision is not affected.
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--ftz=true;--prec-div=false;--prec-sqrt=false>")
  target_sources(halo_hipnn_model PRIVATE $<TARGET_OBJECTS:${target}>)
endforeach()
