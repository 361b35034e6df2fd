# libmcmc: this folder and all that it depends on, with only the functions of include/mcmc/mcmc.h visible.
add_library(mcmc SHARED api/library.c)
target_include_directories(mcmc PRIVATE ${view} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(mcmc PRIVATE ${layer} PUBLIC MPI::MPI_C)
set_target_properties(mcmc PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                      INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS mcmc EXPORT mcmc)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/mcmc TYPE INCLUDE)

include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/mcmc)
install(EXPORT mcmc NAMESPACE mcmc:: FILE mcmc-targets.cmake DESTINATION ${package})
write_basic_package_version_file(mcmc-config-version.cmake COMPATIBILITY SameMajorVersion)
file(CONFIGURE OUTPUT mcmc-config.cmake @ONLY CONTENT [[
include(CMakeFindDependencyMacro)
enable_language(C)
find_dependency(MPI COMPONENTS C)
include(${CMAKE_CURRENT_LIST_DIR}/mcmc-targets.cmake)
]])
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/mcmc-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/mcmc-config-version.cmake
        DESTINATION ${package})

# Relative to the file itself, so that the prefix can be chosen at install time and moved afterwards.
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT mcmc.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@to_headers@

Name: mcmc
Description: @PROJECT_DESCRIPTION@; compile with mpicc
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -Wl,-rpath,${libdir} -lmcmc
]])
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/mcmc.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
