find_package(ZLIB REQUIRED)
target_link_libraries(${layer} PUBLIC parallel_hdf5 PRIVATE ZLIB::ZLIB)
