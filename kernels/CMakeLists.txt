# Builds the kernels for one `InstructionSet` as PliantKernels-<isa>. They run inside modules, so
# they get the same flags whatever the build type, and no library but the compiler's own headers.
function(pliant_kernels isa)
  set(target PliantKernels-${isa})
  add_library(${target} OBJECT Attention.cpp Contraction.cpp)
  target_include_directories(${target} PRIVATE freestanding)
  target_compile_definitions(${target} PRIVATE PLIANT_INSTRUCTION_SET=${isa})
  target_compile_options(${target} PRIVATE ${ARGN}
    -O3 -g0 -fPIC -ffunction-sections -fvisibility=hidden -ffreestanding -nostdlibinc
    -fno-exceptions -fno-rtti -fno-stack-protector -fno-sanitize=all -fno-lto)
  add_custom_command(OUTPUT ${isa}.o
    COMMAND lld -flavor gnu --relocatable $<TARGET_OBJECTS:${target}> -o ${isa}.o
    DEPENDS ${target} $<TARGET_OBJECTS:${target}> COMMAND_EXPAND_LISTS)
  target_sources(PliantKernelObjects PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${isa}.o)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/${isa}.o PROPERTIES HEADER_FILE_ONLY ON)
  set_property(SOURCE Objects.cpp APPEND PROPERTY OBJECT_DEPENDS
    ${CMAKE_CURRENT_BINARY_DIR}/${isa}.o)
endfunction()

add_library(PliantKernelObjects STATIC Objects.cpp)
target_compile_options(PliantKernelObjects PRIVATE
  --embed-dir=${CMAKE_CURRENT_BINARY_DIR} -Wno-c23-extensions)
# A compiler cache may not notice that an embedded file has changed.
set_target_properties(PliantKernelObjects PROPERTIES CXX_COMPILER_LAUNCHER "")

pliant_kernels(Avx2 --target=x86_64-linux-gnu -march=x86-64-v3)
pliant_kernels(Avx512 --target=x86_64-linux-gnu -march=x86-64-v4 -mprefer-vector-width=512)
pliant_kernels(Neon --target=aarch64-linux-gnu)
