embed_text(${layer} lanes ${CMAKE_CURRENT_LIST_DIR}/runtime/lanes.h)
embed_text(${layer} matrices ${CMAKE_CURRENT_LIST_DIR}/runtime/matrices.h)
embed_text(${layer} quadrature ${CMAKE_CURRENT_LIST_DIR}/runtime/quadrature.h)
