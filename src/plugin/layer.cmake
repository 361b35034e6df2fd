# The worker's program and the files that plugins compile against are embedded, so that ours needs no other file.
add_executable(mcmc_worker_host plugin/worker/host.c plugin/channel.c plugin/native.c plugin/trace.c)
target_include_directories(mcmc_worker_host PRIVATE ${view} ${PROJECT_SOURCE_DIR}/include)
# A ready-made plugin may count on libm without linking it, as it can inside a rank.
target_link_libraries(mcmc_worker_host PRIVATE ${CMAKE_DL_LIBS} -Wl,--no-as-needed m)
set_target_properties(mcmc_worker_host PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(${layer} mcmc_worker_host)
set_source_files_properties(plugin/host.c PROPERTIES
  OBJECT_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/mcmc_worker_host
  COMPILE_DEFINITIONS WORKER_HOST="$<TARGET_FILE:mcmc_worker_host>")

embed_text(${layer} python_worker ${CMAKE_CURRENT_LIST_DIR}/worker/worker.py)
embed_text(${layer} plugin_header ${PROJECT_SOURCE_DIR}/include/mcmc/plugin.h)
embed_text(${layer} plugin_module ${PROJECT_SOURCE_DIR}/include/mcmc/plugin.f90)
