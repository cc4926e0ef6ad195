# libedgetpu_64.so and libedgetpu_88.so, by the size of the registration that they pass. Junco's core stands in for the chip.
set(folder ${CMAKE_CURRENT_LIST_DIR}/edgetpu)
add_library(edgetpu_double OBJECT ${folder}/chip.cpp ${folder}/kernel.cpp)
target_link_libraries(edgetpu_double PUBLIC junco_options junco_headers junco_core)
foreach(size 64 88)
  add_library(edgetpu_${size} MODULE ${folder}/library.cpp)
  target_compile_definitions(edgetpu_${size} PRIVATE REGISTRATION_SIZE=${size})
  target_link_libraries(edgetpu_${size} PRIVATE edgetpu_double)
endforeach()
