find_package(Threads REQUIRED)
include(GNUInstallDirs)

add_library(PliantRuntimeObjects OBJECT
  Arena.cpp CApi.cpp Call.cpp DeviceQueue.cpp Driver.cpp Machine.cpp Marshal.cpp Memory.cpp Module.cpp
  ModuleFile.cpp ResultPool.cpp SharedObject.cpp ThreadPool.cpp emulator/Emulator.cpp
  emulator/Instructions.cpp)
set_target_properties(PliantRuntimeObjects PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(PliantRuntimeObjects PRIVATE -O2)
target_compile_definitions(PliantRuntimeObjects PRIVATE PLIANT_VERSION="${PROJECT_VERSION}")

add_library(PliantRuntime SHARED $<TARGET_OBJECTS:PliantRuntimeObjects>)
add_library(PliantRuntimeStatic STATIC $<TARGET_OBJECTS:PliantRuntimeObjects>)
foreach(library PliantRuntime PliantRuntimeStatic)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME pliant_runtime
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  target_include_directories(${library} INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)
  target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
set_target_properties(PliantRuntime PROPERTIES SOVERSION 1)
# The worker threads last as long as the process, and so must their code.
target_link_options(PliantRuntime PRIVATE LINKER:-z,nodelete)
target_link_options(PliantRuntime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)

install(TARGETS PliantRuntime PliantRuntimeStatic COMPONENT runtime)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT runtime)
