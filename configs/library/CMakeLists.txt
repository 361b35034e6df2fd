cmake_minimum_required(VERSION 3.18)
project(simulation LANGUAGES C)

find_package(mcmc REQUIRED)
add_executable(simulation simulation.c)
target_link_libraries(simulation PRIVATE mcmc::mcmc)
