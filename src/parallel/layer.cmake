target_link_libraries(${layer} PUBLIC MPI::MPI_C)
