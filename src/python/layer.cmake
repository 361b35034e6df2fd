# The library that the package loads. A wheel holds it and the program; an install with CMake takes neither the package
# nor this.
target_compile_definitions(${layer} PRIVATE MPIEXEC="${MPIEXEC_EXECUTABLE}")
add_library(mcmc_python_module MODULE python/bridge.c)
set_target_properties(mcmc_python_module PROPERTIES OUTPUT_NAME mcmc_python INSTALL_RPATH_USE_LINK_PATH ON)
target_include_directories(mcmc_python_module PRIVATE ${view})
target_compile_definitions(mcmc_python_module PRIVATE MPIEXEC="${MPIEXEC_EXECUTABLE}")
target_link_libraries(mcmc_python_module PRIVATE ${layer})

if(SKBUILD)
  install(TARGETS mcmc_python_module mcmc-mpi DESTINATION mcmc_mpi COMPONENT python)
  install(TARGETS mcmc-mpi DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endif()
