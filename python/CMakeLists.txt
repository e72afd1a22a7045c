find_package(Python 3.11 REQUIRED
  COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind REQUIRED CONFIG)

# Debian's pyconfig.h only includes the real one, from a folder that a cross compiler does not see.
# All that an extension takes from it is the same on x86-64 and AArch64.
set(python python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
set(config ${Python_INCLUDE_DIRS}/../${CMAKE_HOST_SYSTEM_PROCESSOR}-linux-gnu/${python}/pyconfig.h)
if(EXISTS ${config})
  foreach(machine x86_64 aarch64)
    configure_file(${config} ${PROJECT_BINARY_DIR}/${machine}-linux-gnu/${python}/pyconfig.h COPYONLY)
  endforeach()
endif()

# STABLE_ABI takes effect only in a wheel that asks for it with `wheel.py-api`.
nanobind_add_module(_runtime STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN pliant
  Arrays.cpp Extension.cpp)
if(TARGET nanobind-static-abi3)
  # nanobind 3.1 counts on Python.h for this header, which the limited API leaves out.
  target_compile_options(nanobind-static-abi3 PUBLIC -include cstdio)
endif()
target_link_libraries(_runtime PRIVATE PliantRuntimeStatic Python::NumPy)
# Other extensions in the process have a C++ library of their own, which must not meet ours.
target_link_options(_runtime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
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
endif()
