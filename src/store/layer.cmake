find_package(ZLIB REQUIRED)
target_link_libraries(${layer} PRIVATE ZLIB::ZLIB)
