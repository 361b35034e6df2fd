embed_text(${layer} page_style ${CMAKE_CURRENT_LIST_DIR}/page.css)
