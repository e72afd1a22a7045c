add_executable(kernels-tests ObjectsTest.cpp)
target_link_libraries(kernels-tests PRIVATE PliantKernelObjects GTest::gmock GTest::gtest_main)

# The builds of the kernels define the same symbols, so each is tested by a program of its own.
function(pliant_kernel_tests build isa)
  string(TOLOWER kernels-${build}-tests program)
  add_executable(${program} AttentionTest.cpp CodesTest.cpp ContractionTest.cpp)
  target_compile_definitions(${program} PRIVATE PLIANT_INSTRUCTION_SET=${isa}
    PLIANT_NEEDS_AVX512=$<STREQUAL:${build},Avx512>)
  target_link_libraries(${program} PRIVATE PliantKernels-${build} GTest::gtest_main)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  pliant_kernel_tests(Neon Neon)
else()
  pliant_kernel_tests(Avx2 Avx2)
  pliant_kernel_tests(Avx512 Avx512)
  # The tiles of AVX-512 in the instructions of AVX2, so that any x86 machine tests their shapes.
  add_library(PliantKernels-Wide OBJECT
    ${PROJECT_SOURCE_DIR}/kernels/Attention.cpp ${PROJECT_SOURCE_DIR}/kernels/Contraction.cpp)
  target_compile_options(PliantKernels-Wide PRIVATE -march=x86-64-v3 -Wno-psabi)
  target_compile_definitions(PliantKernels-Wide PRIVATE PLIANT_INSTRUCTION_SET=Avx512 PLIANT_PLAIN_CODE)
  pliant_kernel_tests(Wide Avx512)
  target_compile_definitions(kernels-wide-tests PRIVATE PLIANT_PLAIN_CODE)
endif()
