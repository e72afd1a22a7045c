add_executable(run_module run_module.c)
target_link_libraries(run_module PRIVATE PliantRuntime)
add_executable(generate generate.c)
target_link_libraries(generate PRIVATE PliantRuntime)
