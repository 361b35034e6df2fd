# The stamp of a checkpoint's volatile tier: a hash of every source that this library can see, and so of every struct
# and function that could shape the packed state.
set(patterns "")
foreach(seen ${visible})
  list(APPEND patterns ${seen}/*.c ${seen}/*.h)
endforeach()
file(GLOB_RECURSE stamped CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
list(REMOVE_DUPLICATES stamped)
add_custom_command(
  OUTPUT stamp.c stamp.sha256
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${stamped}" -DSTEM=${CMAKE_CURRENT_BINARY_DIR}/stamp -P run/stamp.cmake
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${stamped} run/stamp.cmake
  VERBATIM)
target_sources(${layer} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/stamp.c)
