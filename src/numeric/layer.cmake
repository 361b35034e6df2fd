target_link_libraries(${layer} PUBLIC PkgConfig::GSL PRIVATE random123)
