halo_add_pytest(lammps)

find_package(GTest REQUIRED)
add_executable(test_launcher launcher_test.cpp)
target_include_directories(test_launcher PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_launcher PRIVATE GTest::gtest_main)
add_test(NAME launcher COMMAND test_launcher)
