add_executable(replay EXCLUDE_FROM_ALL differential/replay.c)
target_link_libraries(replay PRIVATE PliantRuntime)
