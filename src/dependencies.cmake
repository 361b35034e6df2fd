# Finds the libraries. Clusters seldom have inih, libcsv or Random123, so pinned releases stand in for missing ones.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)
set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 REQUIRED COMPONENTS C HL)
if(NOT HDF5_IS_PARALLEL)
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

include(FetchContent)

# Makes `target` stand for the installed copy of a small library, or else for one built from its pinned source.
function(find_or_fetch target)
  cmake_parse_arguments(PARSE_ARGV 1 the "" "HEADER;LIBRARY;REPOSITORY;TAG;SOURCE;INCLUDE" "")
  string(TOUPPER ${target} prefix)
  find_path(${prefix}_INCLUDE_DIR ${the_HEADER})
  set(library "")
  if(the_LIBRARY)
    find_library(${prefix}_LIBRARY ${the_LIBRARY})
    set(library ${${prefix}_LIBRARY})
  endif()
  set(headers ${${prefix}_INCLUDE_DIR})

  if(NOT headers OR (the_LIBRARY AND NOT library))
    message(STATUS "No ${target} is installed: fetching ${the_REPOSITORY}")
    # A SOURCE_SUBDIR that does not exist keeps the library's own build files out of ours.
    FetchContent_Declare(${target} GIT_REPOSITORY ${the_REPOSITORY} GIT_TAG ${the_TAG} SOURCE_SUBDIR none)
    FetchContent_MakeAvailable(${target})
    set(headers ${${target}_SOURCE_DIR}/${the_INCLUDE})
    if(the_SOURCE)
      set(library ${target}_fetched)
      add_library(${library} STATIC ${${target}_SOURCE_DIR}/${the_SOURCE})
      target_compile_options(${library} PRIVATE -w)
    endif()
  endif()
  add_library(${target} INTERFACE)
  target_include_directories(${target} SYSTEM INTERFACE ${headers})
  target_link_libraries(${target} INTERFACE ${library})
endfunction()

find_or_fetch(random123 HEADER Random123/philox.h INCLUDE include
              REPOSITORY https://github.com/DEShawResearch/random123 TAG v1.14.0)
find_or_fetch(inih HEADER ini.h LIBRARY inih SOURCE ini.c REPOSITORY https://github.com/benhoyt/inih TAG r58)
find_or_fetch(libcsv HEADER csv.h LIBRARY csv SOURCE libcsv.c
              REPOSITORY https://github.com/rgamble/libcsv TAG 44f79cf45e17175c2549689e2a9d2784de568456)
