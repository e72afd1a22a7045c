# Compiles `target`'s sources in groups, each from one folder. Most of a file's time goes to the
# headers and templates that it shares with its neighbours, so this halves a first build. In return,
# the file-local names of one folder must not clash. `-DPLIANT_UNITY=OFF` compiles each file alone.
function(pliant_group_sources target)
  # After an edit, a group of this many takes about as long as four lone files.
  set(most_files 12)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${PLIANT_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} folder)
    list(LENGTH files_in_${folder} count)
    list(APPEND files_in_${folder} ${source})
    math(EXPR group "${count} / ${most_files}")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${group})
  endforeach()
endfunction()
