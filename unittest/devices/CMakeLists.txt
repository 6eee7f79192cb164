find_package(GTest REQUIRED)
add_executable(test_devices control_group_test.cpp gpu_survey_test.cpp)
target_link_libraries(test_devices PRIVATE halo_core GTest::gtest_main)
add_test(NAME devices COMMAND test_devices)
set_tests_properties(devices PROPERTIES LABELS engine)

halo_add_pytest(devices_in_use)
