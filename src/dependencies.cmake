# Finds the libraries. Clusters seldom have Random123, so a pinned release stands in for a missing one.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)
set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 REQUIRED COMPONENTS C HL)
# HDF5 2 has another name for the flag, which older releases of CMake do not know.
if(NOT HDF5_IS_PARALLEL AND NOT HDF5_PROVIDES_PARALLEL)
  message(FATAL_ERROR "The HDF5 in ${HDF5_INCLUDE_DIRS} was built without MPI. Point HDF5_ROOT at a parallel one.")
endif()
if(HDF5_VERSION AND HDF5_VERSION VERSION_LESS 1.10.5)
  message(FATAL_ERROR "HDF5 ${HDF5_VERSION} is too old: 1.10.5 or later is needed.")
endif()
pkg_check_modules(GSL REQUIRED IMPORTED_TARGET GLOBAL gsl>=2.5)
pkg_check_modules(GLIB REQUIRED IMPORTED_TARGET GLOBAL glib-2.0>=2.68)
# With these, a call that needs a newer GLib draws a warning.
target_compile_definitions(PkgConfig::GLIB INTERFACE GLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_68
                           GLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_68)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson>=2.11)

add_library(parallel_hdf5 INTERFACE)
target_include_directories(parallel_hdf5 SYSTEM INTERFACE ${HDF5_INCLUDE_DIRS})
target_link_libraries(parallel_hdf5 INTERFACE ${HDF5_HL_LIBRARIES} ${HDF5_LIBRARIES} MPI::MPI_C)

find_path(RANDOM123_INCLUDE_DIR Random123/philox.h)
set(random123_headers ${RANDOM123_INCLUDE_DIR})
if(NOT random123_headers)
  message(STATUS "No Random123 is installed: fetching it")
  include(FetchContent)
  # A SOURCE_SUBDIR that does not exist keeps the library's own build files out of ours.
  FetchContent_Declare(random123 GIT_REPOSITORY https://github.com/DEShawResearch/random123 GIT_TAG v1.14.0
                       SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(random123)
  set(random123_headers ${random123_SOURCE_DIR}/include)
endif()
# A compiler with its own sysroot, such as conda's, does not look in /usr/include and must not see the rest of it.
file(COPY ${random123_headers}/Random123 DESTINATION ${PROJECT_BINARY_DIR}/random123 NO_SOURCE_PERMISSIONS)
add_library(random123 INTERFACE)
target_include_directories(random123 SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/random123)
