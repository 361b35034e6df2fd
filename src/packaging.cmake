# What is installed beside the program and its library, and the archives that CPack makes.
set(manual ${PROJECT_BINARY_DIR}/mcmc-mpi.1)
install(CODE "set(program \"$<TARGET_FILE:mcmc-mpi>\")
              set(manual \"${manual}\")
              include(\"${CMAKE_CURRENT_LIST_DIR}/packaging/manual.cmake\")")
install(FILES ${manual} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES packaging/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME mcmc-mpi)

set(shared ${CMAKE_INSTALL_DATADIR}/mcmc-mpi)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/configs ${PROJECT_SOURCE_DIR}/docs DESTINATION ${shared}
        PATTERN "*.h5*" EXCLUDE PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/jobs DESTINATION ${shared} USE_SOURCE_PERMISSIONS
        REGEX "/(quickstart|setup)\\.sh$" EXCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${shared})

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME ${PROJECT_NAME}-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_PACKAGE_FILE_NAME ${PROJECT_NAME}-${PROJECT_VERSION})
set(CPACK_VERBATIM_VARIABLES ON)
# The patterns see whole paths, and the checkout may itself lie in a folder called build.
string(REGEX REPLACE "[][.+*?^$()|]" "\\\\\\0" root "${PROJECT_SOURCE_DIR}")
set(CPACK_SOURCE_IGNORE_FILES "^${root}/(build[^/]*|\\.git|\\.[a-z]+_cache|_CPack_Packages)(/|$)" "/__pycache__(/|$)"
    "^${root}/[^/]*\\.(h5|tar\\.gz)[^/]*$")
include(CPack)
