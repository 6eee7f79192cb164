find_package(GTest REQUIRED)

add_library(engine_support STATIC support/seeded_model.cpp support/structure.cpp support/system.cpp)
target_include_directories(engine_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(engine_support PUBLIC halo_hipnn_model halo_models)

add_executable(test_engine cases.cpp sample_file.cpp spring_program.cpp test_kernels.cpp
                           test_model_file.cpp test_moments.cpp test_not_finite.cpp test_overlap.cpp
                           test_parts.cpp test_edge_programs.cpp)
target_link_libraries(test_engine PRIVATE engine_support halo_sw_model halo_gupta_model GTest::gtest_main)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/new-model new-model)
set_source_files_properties(test_edge_programs.cpp PROPERTIES COMPILE_DEFINITIONS
                            HALO_GUPTA_FILE="${PROJECT_SOURCE_DIR}/examples/new-model/Cu.gupta")
if(HALO_CUDA)
  target_compile_definitions(engine_support PUBLIC HALO_CUDA)
endif()
# The time goes into the kernels, so optimising the tests would only slow the build.
target_compile_options(test_engine PRIVATE -O0)

function(add_engine_test name filter)
  add_test(NAME engine.${name} COMMAND test_engine --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(engine.${name} PROPERTIES LABELS "engine;${ARGN}"
                       ENVIRONMENT OMP_WAIT_POLICY=passive)
endfunction()

add_engine_test(shapes "*EveryShape*-*cuda*")
add_engine_test(properties "*-*EveryShape*:*cuda*")
add_engine_test(cuda "*cuda*" gpu)
set_tests_properties(engine.cuda PROPERTIES SKIP_REGULAR_EXPRESSION "PASSED  \\] 0 tests")

add_executable(time_engine ${PROJECT_SOURCE_DIR}/bench/time_engine.cpp)
target_link_libraries(time_engine PRIVATE engine_support)

add_subdirectory(devices)
add_subdirectory(fuzz)
add_subdirectory(sw)
