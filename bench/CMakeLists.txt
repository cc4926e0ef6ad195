add_executable(junco_bench_microkernels microkernels.cpp)
target_include_directories(junco_bench_microkernels PRIVATE ../tests)
target_link_libraries(junco_bench_microkernels PRIVATE junco_static junco_options junco_headers)

# The estimator compiles this for itself. Here it is built so that the linters see it.
add_library(junco_block_counter OBJECT estimator/block_counter.cpp)
target_link_libraries(junco_block_counter PRIVATE junco_options)

if(JUNCO_VULKAN)
  add_executable(junco_bench_gpu_layers gpu_layers.cpp)
  target_compile_options(junco_bench_gpu_layers PRIVATE ${test_optimization})
  target_link_libraries(junco_bench_gpu_layers PRIVATE junco_static junco_options junco_headers)
endif()
