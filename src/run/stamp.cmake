# Lists the hashes of SOURCES in STEM.sha256, and defines the hash of that list in STEM.c.
execute_process(COMMAND ${CMAKE_COMMAND} -E sha256sum ${SOURCES} OUTPUT_FILE ${STEM}.sha256 RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "The sources could not be hashed")
endif()
file(SHA256 ${STEM}.sha256 stamp)
file(WRITE ${STEM}.c "const char volatile_stamp[] = \"${stamp}\";\n")
