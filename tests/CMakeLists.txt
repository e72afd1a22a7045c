find_package(GTest REQUIRED CONFIG)

# Builds unit/<directory>/*.cpp as bin/<directory>-tests.
function(pliant_unit_tests directory library)
  file(GLOB sources CONFIGURE_DEPENDS unit/${directory}/*.cpp)
  add_executable(${directory}-tests ${sources})
  target_link_libraries(${directory}-tests PRIVATE ${library} GTest::gmock GTest::gtest_main)
endfunction()

pliant_unit_tests(runtime PliantRuntimeStatic)
if(PLIANT_COMPILER)
  add_subdirectory(fuzz)
  add_subdirectory(unit/kernels)
  pliant_unit_tests(compiler PliantCompiler)
  target_precompile_headers(compiler-tests REUSE_FROM PliantCompiler)
  configure_file(lit/lit.site.cfg.py.in lit/lit.site.cfg.py @ONLY)
endif()
