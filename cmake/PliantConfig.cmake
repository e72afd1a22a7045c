# find_package(Pliant) gives Pliant::Runtime and Pliant::RuntimeStatic. The static library is C++,
# so a project that links it has to enable that language.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/PliantTargets.cmake)
