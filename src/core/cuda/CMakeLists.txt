target_sources(halo_core PRIVATE coulomb_sum.cu coulomb_transforms.cpp
                                 device_scope.cpp graph.cu host_staging.cpp replay.cpp
                                 processor.cu program_evaluator.cu program_inputs.cu replayed_program.cpp
                                 runtime.cpp signal.cpp totals.cpp trial_kernel.cu)
target_link_libraries(halo_core PUBLIC CUDA::cudart_static)
target_compile_definitions(halo_core PUBLIC HALO_HAS_CUDA)
