cmake_minimum_required(VERSION 3.18)
project(mcmc-mpi VERSION 0.2.0 LANGUAGES C DESCRIPTION "Bayesian sampler for HPC clusters")

option(MCMC_TESTS "Build the C tests (needs cmocka)" OFF)
option(MCMC_STRICT "Treat warnings as errors" OFF)
option(MCMC_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_compile_definitions(_GNU_SOURCE MCMC_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wno-missing-field-initializers
                    $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed> -fno-math-errno -fno-trapping-math
                    -fopenmp-simd)
if(MCMC_SANITIZE)
  add_compile_options(-g -fsanitize=address,undefined -fno-sanitize-recover=undefined)
  add_link_options(-fsanitize=address,undefined)
endif()

include(GNUInstallDirs)
add_subdirectory(src)
if(MCMC_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
