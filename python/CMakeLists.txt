find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind REQUIRED CONFIG)

nanobind_add_module(_runtime NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN pliant Extension.cpp)
target_link_libraries(_runtime PRIVATE PliantRuntimeStatic Python::NumPy)
target_link_options(_runtime PRIVATE LINKER:--exclude-libs,ALL)
install(TARGETS _runtime DESTINATION pliant COMPONENT python)

# build/python holds an importable package: the extension, and links to everything else.
set(package ${CMAKE_CURRENT_BINARY_DIR}/pliant)
set_target_properties(_runtime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package}/bin)
file(GLOB sources CONFIGURE_DEPENDS pliant/*)
list(FILTER sources EXCLUDE REGEX "/__pycache__$")
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
# What an installation would register, from pyproject.toml.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/pliant.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: pliant\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt
  "[torch_dynamo_backends]\npliant = pliant._torch.dynamo:backend\n")
if(TARGET pliant)
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/pliant ${package}/bin/pliant SYMBOLIC)
  # A wheel carries every library of the compiler's but those that any Linux has. Debian's LLVM
  # looks in ../lib first, and the others inherit that path from the program.
  install(TARGETS pliant RUNTIME_DEPENDENCY_SET libraries DESTINATION pliant/bin COMPONENT python)
  install(RUNTIME_DEPENDENCY_SET libraries DESTINATION pliant/lib COMPONENT python
    PRE_EXCLUDE_REGEXES "^(ld-linux.*|lib(c|dl|gcc_s|m|pthread|rt|stdc[+][+]|z)[.]so)")
  install(SCRIPT ../cmake/KeepOneName.cmake COMPONENT python)
endif()
