# libneuralnetworks_LEVEL.so, with the functions that Android has at that API level.
set(folder ${CMAKE_CURRENT_LIST_DIR}/nnapi)
add_library(nnapi_double OBJECT ${folder}/execution.cpp ${folder}/model.cpp ${folder}/operations.cpp)
target_link_libraries(nnapi_double PUBLIC junco_options)
foreach(level 27 28 29 30)
  add_library(neuralnetworks_${level} MODULE ${folder}/levels.cpp)
  target_compile_definitions(neuralnetworks_${level} PRIVATE LEVEL=${level})
  target_link_libraries(neuralnetworks_${level} PRIVATE nnapi_double)
endforeach()
