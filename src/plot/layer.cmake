# cairo draws PNG and PDF. It is loaded when a plot needs it and never linked, so that the same program starts on compute
# nodes that lack it. Its folder joins the run path for dlopen's sake.
option(MCMC_CAIRO "Draw PNG and PDF plots, if cairo is found" ON)
if(MCMC_CAIRO)
  pkg_check_modules(CAIRO cairo-pdf cairo-png)
endif()
if(MCMC_CAIRO AND CAIRO_FOUND)
  target_compile_definitions(${layer} PRIVATE MCMC_HAVE_CAIRO)
  target_include_directories(${layer} SYSTEM PRIVATE ${CAIRO_INCLUDE_DIRS})
  target_link_directories(${layer} PUBLIC ${CAIRO_LIBRARY_DIRS})
else()
  message(STATUS "Building without cairo: plots can be SVG, but not PNG or PDF")
endif()
