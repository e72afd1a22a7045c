find_package(Threads REQUIRED)
include(GNUInstallDirs)

# Only the headers are needed. They are copied, so that a cross build sees none of the host's others.
find_file(PLIANT_DLPACK_HEADER dlpack/dlpack.h PATHS /usr/include REQUIRED)
configure_file(${PLIANT_DLPACK_HEADER} ${PROJECT_BINARY_DIR}/dlpack/dlpack.h COPYONLY)
find_file(PLIANT_XXHASH_HEADER xxhash.h PATHS /usr/include REQUIRED)
configure_file(${PLIANT_XXHASH_HEADER} ${PROJECT_BINARY_DIR}/xxhash/xxhash.h COPYONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(PliantRuntimeObjects OBJECT ${sources})
pliant_group_sources(PliantRuntimeObjects ${sources})
set_target_properties(PliantRuntimeObjects PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(PliantRuntimeObjects PRIVATE -O2)
target_compile_definitions(PliantRuntimeObjects PRIVATE PLIANT_VERSION="${PROJECT_VERSION}")

add_library(PliantRuntime SHARED $<TARGET_OBJECTS:PliantRuntimeObjects>)
add_library(PliantRuntimeStatic STATIC $<TARGET_OBJECTS:PliantRuntimeObjects>)
foreach(name Runtime RuntimeStatic)
  set(library Pliant${name})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME pliant_runtime EXPORT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
set_target_properties(PliantRuntime PROPERTIES SOVERSION 1)
# The worker threads last as long as the process, and so must their code.
target_link_options(PliantRuntime PRIVATE LINKER:-z,nodelete)
target_link_options(PliantRuntime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(PliantConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Pliant)
file(RELATIVE_PATH pkgconfig_to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(../cmake/pliant.pc.in pliant.pc @ONLY)

install(TARGETS PliantRuntime PliantRuntimeStatic EXPORT PliantTargets COMPONENT runtime
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT PliantTargets NAMESPACE Pliant:: DESTINATION ${package} COMPONENT runtime)
install(FILES ../cmake/PliantConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/PliantConfigVersion.cmake
  DESTINATION ${package} COMPONENT runtime)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pliant.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
  COMPONENT runtime)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT runtime)
