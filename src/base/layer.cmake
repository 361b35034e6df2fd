target_link_libraries(${layer} PUBLIC PkgConfig::GLIB PkgConfig::JANSSON Threads::Threads ${CMAKE_DL_LIBS} m rt)

# Makes `file` available to `target` as the string `const char embedded_${symbol}[]`, so that the installed program
# needs no other file.
function(embed_text target symbol file)
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${hex}")
  set(output ${CMAKE_CURRENT_BINARY_DIR}/embedded_${symbol}.c)
  file(CONFIGURE OUTPUT ${output} CONTENT "const char embedded_${symbol}[] = {${bytes} 0};\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  target_sources(${target} PRIVATE ${output})
endfunction()
