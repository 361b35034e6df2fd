# Each command_NAME.c defines `const Command command_NAME`; this header lists them.
file(GLOB commands CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_LIST_DIR} ${CMAKE_CURRENT_LIST_DIR}/command_*.c)
list(TRANSFORM commands REPLACE "command_(.*)\\.c" "X(\\1)")
list(JOIN commands " " commands)
file(CONFIGURE OUTPUT ${view}/commands.h CONTENT "#define FOR_EACH_COMMAND(X) ${commands}\n")

add_executable(mcmc-mpi cli/main.c)
target_include_directories(mcmc-mpi PRIVATE ${view})
target_link_libraries(mcmc-mpi PRIVATE ${layer})
set_target_properties(mcmc-mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS mcmc-mpi)
