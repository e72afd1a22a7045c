file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(PliantCompiler STATIC ${sources})
# These use LLVM's names unqualified, and their neighbours MLIR's.
list(FILTER sources EXCLUDE REGEX "/codegen/(Code|Segments|gpu/Emulation)[.]cpp$")
pliant_group_sources(PliantCompiler ${sources})
target_include_directories(PliantCompiler SYSTEM PUBLIC
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${LLD_INCLUDE_DIRS})
target_link_libraries(PliantCompiler PUBLIC MLIR LLVM PliantRuntimeStatic
  PRIVATE PliantKernelObjects lldELF lldCommon)

# A precompiled header holds paths and dates, so each checkout builds its own. For ccache to keep
# objects all the same, the header is named without a path, and is identified by a checksum of its
# source. A group names its files by absolute paths, and so is found only from the same folder.
target_precompile_headers(PliantCompiler PRIVATE <compiler/support/Precompiled.h>)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS support/Precompiled.h)
file(SHA256 ${CMAKE_CURRENT_SOURCE_DIR}/support/Precompiled.h checksum)
file(GENERATE OUTPUT CMakeFiles/PliantCompiler.dir/cmake_pch.hxx.pch.sum
  CONTENT "${checksum} ${LLVM_PACKAGE_VERSION}\n")

# The dialects. A .td file may include the others of its folder.
function(pliant_tablegen source output)
  cmake_path(GET source PARENT_PATH folder)
  file(GLOB_RECURSE included CONFIGURE_DEPENDS ${folder}/*.td)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${folder}/${output})
  add_custom_command(OUTPUT ${output}
    COMMAND mlir-tblgen ${ARGN} "-I$<JOIN:${MLIR_INCLUDE_DIRS},;-I>" -I${PROJECT_SOURCE_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output} --write-if-changed
    DEPENDS ${included} COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(PliantCompiler PRIVATE ${output})
endfunction()

pliant_tablegen(ir/Ops.td Dialect.h.inc -gen-dialect-decls)
pliant_tablegen(ir/Ops.td Dialect.cpp.inc -gen-dialect-defs)
pliant_tablegen(ir/Ops.td Ops.h.inc -gen-op-decls)
pliant_tablegen(ir/Ops.td Ops.cpp.inc -gen-op-defs)
pliant_tablegen(ir/Stores.td Stores.h.inc -gen-op-decls -op-include-regex=reserve)
pliant_tablegen(ir/Stores.td Stores.cpp.inc -gen-op-defs -op-include-regex=reserve)

pliant_tablegen(schedule/Plans.td Dialect.h.inc -gen-dialect-decls)
pliant_tablegen(schedule/Plans.td Dialect.cpp.inc -gen-dialect-defs)
pliant_tablegen(schedule/Plans.td Plans.h.inc -gen-attrdef-decls --attrdefs-dialect=plan)
pliant_tablegen(schedule/Plans.td Plans.cpp.inc -gen-attrdef-defs --attrdefs-dialect=plan)
pliant_tablegen(schedule/Plans.td Enums.h.inc -gen-enum-decls)
pliant_tablegen(schedule/Plans.td Enums.cpp.inc -gen-enum-defs)

# ONNX's file format. The `onnx` Python package ships its definition.
find_package(Protobuf REQUIRED)
if(NOT PLIANT_ONNX_PROTO)
  find_package(Python COMPONENTS Interpreter)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import onnx; print(onnx.__path__[0], end='')"
    OUTPUT_VARIABLE installed ERROR_QUIET)
  file(GLOB local ${PROJECT_SOURCE_DIR}/.venv/lib/*/site-packages/onnx)
  find_file(PLIANT_ONNX_PROTO onnx-ml.proto PATHS ${local} ${installed} NO_DEFAULT_PATH NO_CACHE)
endif()
if(NOT PLIANT_ONNX_PROTO)
  message(FATAL_ERROR "Found no onnx-ml.proto. Install the Python package `onnx`, or pass "
                      "-DPLIANT_ONNX_PROTO=/path/to/onnx-ml.proto")
endif()
set(generated ${CMAKE_CURRENT_BINARY_DIR}/import/onnx)
configure_file(${PLIANT_ONNX_PROTO} ${generated}/onnx-ml.proto COPYONLY)
add_custom_command(OUTPUT ${generated}/onnx-ml.pb.cc ${generated}/onnx-ml.pb.h
  COMMAND protobuf::protoc --cpp_out=. onnx-ml.proto
  DEPENDS ${generated}/onnx-ml.proto WORKING_DIRECTORY ${generated} VERBATIM)
set_source_files_properties(${generated}/onnx-ml.pb.cc PROPERTIES
  COMPILE_OPTIONS -w SKIP_PRECOMPILE_HEADERS ON)
target_sources(PliantCompiler PRIVATE ${generated}/onnx-ml.pb.cc ${generated}/onnx-ml.pb.h)
target_link_libraries(PliantCompiler PRIVATE protobuf::libprotobuf-lite)
