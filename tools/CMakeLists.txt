file(GLOB sources CONFIGURE_DEPENDS pliant/*.cpp)
add_library(PliantCommand OBJECT ${sources})
pliant_group_sources(PliantCommand ${sources})
add_executable(pliant $<TARGET_OBJECTS:PliantCommand>)
target_link_libraries(pliant PRIVATE PliantCompiler)
set_target_properties(pliant PROPERTIES INSTALL_RPATH $ORIGIN/../lib INSTALL_RPATH_USE_LINK_PATH ON)
target_link_options(pliant PRIVATE LINKER:--disable-new-dtags)
install(TARGETS pliant COMPONENT compiler)

add_executable(pliant-opt pliant-opt.cpp)

foreach(tool PliantCommand pliant-opt)
  target_link_libraries(${tool} PRIVATE PliantCompiler)
  target_precompile_headers(${tool} REUSE_FROM PliantCompiler)
endforeach()

include(../cmake/Standalone.cmake)
