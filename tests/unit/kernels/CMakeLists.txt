add_executable(kernels-tests ObjectsTest.cpp)
target_link_libraries(kernels-tests PRIVATE PliantKernelObjects GTest::gmock GTest::gtest_main)

# The builds of the kernels define the same symbols, so each is tested by a program of its own.
function(pliant_kernel_tests isa vector_bytes)
  add_executable(kernels-${isa}-tests ContractionTest.cpp)
  target_compile_definitions(kernels-${isa}-tests PRIVATE PLIANT_VECTOR_BYTES=${vector_bytes}
    PLIANT_NEEDS_AVX512=$<STREQUAL:${isa},avx512>)
  target_link_libraries(kernels-${isa}-tests PRIVATE PliantKernels-${isa} GTest::gtest_main)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  pliant_kernel_tests(neon 16)
else()
  pliant_kernel_tests(avx2 32)
    pliant_kernel_tests(avx512 64)
  # The tiles of AVX-512 in the instructions of AVX2, so that any x86 machine tests their shapes.
  add_library(PliantKernels-wide OBJECT ${PROJECT_SOURCE_DIR}/kernels/Contraction.cpp)
  target_compile_options(PliantKernels-wide PRIVATE -march=x86-64-v3 -Wno-psabi)
  target_compile_definitions(PliantKernels-wide PRIVATE PLIANT_AVX512_SHAPES)
  pliant_kernel_tests(wide 64)
endif()
