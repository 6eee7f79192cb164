halo_add_pytest(install)
set_tests_properties(install PROPERTIES ENVIRONMENT HALO_BUILD_DIR=${PROJECT_BINARY_DIR})
