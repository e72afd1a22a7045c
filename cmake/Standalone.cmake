# The `pliant` of a wheel: the same objects, with what they use of MLIR, LLVM, LLD, protobuf,
# Zstandard and the C++ library linked in. Of the system it needs only glibc, libgcc_s and zlib.
add_executable(pliant-standalone EXCLUDE_FROM_ALL $<TARGET_OBJECTS:PliantCommand> Substitutes.c)
set_target_properties(pliant-standalone PROPERTIES
  OUTPUT_NAME pliant RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standalone)
install(TARGETS pliant-standalone DESTINATION pliant/bin COMPONENT python EXCLUDE_FROM_ALL)

# Archives go by their paths, since their CMake targets would bring the shared libLLVM along.
set(own PliantCompiler PliantKernelObjects PliantRuntimeStatic)
add_dependencies(pliant-standalone ${own})
list(TRANSFORM own REPLACE ".+" "$<TARGET_FILE:\\0>")
file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
find_library(PLIANT_PROTOBUF_ARCHIVE NAMES libprotobuf-lite.a protobuf-lite REQUIRED)
find_library(PLIANT_ZSTD_ARCHIVE NAMES libzstd.a zstd REQUIRED)
find_package(Threads REQUIRED)
target_link_libraries(pliant-standalone PRIVATE
  ${own} $<TARGET_FILE:lldELF> $<TARGET_FILE:lldCommon> ${archives}
  ${PLIANT_PROTOBUF_ARCHIVE} ${PLIANT_ZSTD_ARCHIVE} ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(pliant-standalone PRIVATE
  -fuse-ld=lld -static-libstdc++ LINKER:--gc-sections,--build-id=sha1,--strip-all)

# LLVM and LLD register every back end that they were built with. An empty registration keeps one
# that Pliant has no target for out of the program.
set(unused ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM unused AArch64 AMDGPU NVPTX X86)
set(registrations "")
foreach(backend IN LISTS unused)
  foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
    string(APPEND registrations "void LLVMInitialize${backend}${part}(void) {}\n")
  endforeach()
endforeach()
configure_file(${CMAKE_CURRENT_LIST_DIR}/Substitutes.c.in Substitutes.c @ONLY)
