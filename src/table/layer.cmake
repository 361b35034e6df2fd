target_link_libraries(${layer} PRIVATE libcsv)
