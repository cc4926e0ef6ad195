# The vector kernels are compiled once for each instruction set; src/backends/cpu/isa.cpp chooses among them at run time.

# Adds kernels/KIND_kernels.cpp, compiled with the given flags, as the table KIND_NAME.
function(junco_add_kernels kind name)
  set(target junco_${kind}_${name})
  add_library(${target} OBJECT src/backends/cpu/kernels/${kind}_kernels.cpp)
  target_link_libraries(${target} PRIVATE junco_options)
  target_compile_definitions(${target} PRIVATE JUNCO_TABLE=${kind}_${name} JUNCO_ISA_NAME="${name}")
  # Tiles stay in registers only when optimised, in any build type. The kernels are vectorised already.
  target_compile_options(${target} PRIVATE -O2 -fno-tree-vectorize -fno-strict-aliasing -Wno-psabi ${ARGN})
  # g++ 12 warns of the "undefined" operand inside its own AVX-512 intrinsics, and of partial loads of negative size.
  target_compile_options(${target} PRIVATE
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized -Wno-array-bounds>)
  if(JUNCO_SANITIZERS MATCHES "address")
    # Checks of every unrolled line take many minutes to compile; addresses are what can go wrong here.
    target_compile_options(${target} PRIVATE -fno-sanitize=undefined -fno-sanitize-address-use-after-scope)
  endif()
  if(JUNCO_FUZZ)
    target_compile_options(${target} PRIVATE -fno-sanitize=fuzzer-no-link)
  endif()
  set(JUNCO_KERNEL_OBJECTS ${JUNCO_KERNEL_OBJECTS} $<TARGET_OBJECTS:${target}> PARENT_SCOPE)
endfunction()

junco_add_kernels(vector portable -DJUNCO_PORTABLE)
junco_add_kernels(dot portable -DJUNCO_PORTABLE)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  # By default g++ 12 allocates no registers for an inner loop by itself, and may then copy its sums at every step.
  set(avx2 -mavx2 -mfma $<$<CXX_COMPILER_ID:GNU>:-fira-region=all>)
  set(avx512 ${avx2} -mbmi2 -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  # With 32 vector registers, g++ would park addresses in them, and the moves would hold up the vector arithmetic.
  list(APPEND avx512 $<$<CXX_COMPILER_ID:GNU>:-mtune-ctrl=^inter_unit_moves_to_vec$<COMMA>^inter_unit_moves_from_vec>)
  # Clang 18 has 512-bit registers as a feature of their own, which zig leaves off.
  if(JUNCO_PLATFORM)
    list(APPEND avx512 -mevex512)
  endif()
  junco_add_kernels(vector avx2 ${avx2})
  junco_add_kernels(dot avx2 ${avx2})
  # These come from the same templates, and would double the time that the fuzzers take to build.
  if(NOT JUNCO_FUZZ)
    junco_add_kernels(vector avx512 ${avx512})
    junco_add_kernels(dot avxvnni ${avx2} -mavxvnni)
    junco_add_kernels(dot avx512 ${avx512})
    junco_add_kernels(dot avx512vnni ${avx512} -mavx512vnni)
    junco_add_kernels(dot avx512vnni256 ${avx512} -mavx512vnni -DJUNCO_NARROW)
    junco_add_kernels(half avx512bf16 ${avx512} -mavx512bf16)
    junco_add_kernels(matrix amx ${avx512} -mavx512bf16 -mamx-tile -mamx-int8 -mamx-bf16)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # Code that is scheduled for the in-order Cortex-A55 suits the other cores too. g++ must mind the registers meanwhile,
  # or it hoists every load of a tile and then spills it.
  if(NOT APPLE)
    set(neon -mtune=cortex-a55 $<$<CXX_COMPILER_ID:GNU>:-fsched-pressure>)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    set(dot -march=armv8.2-a+dotprod)
    set(fp16 -march=armv8.2-a+fp16)
    set(i8mm -fno-schedule-insns -march=armv8.2-a+dotprod+i8mm)
  else()
    # zig takes no such -march, and on a Mac it would turn features off.
    set(dot "SHELL:-Xclang -target-feature -Xclang +dotprod")
    set(fp16 "SHELL:-Xclang -target-feature -Xclang +fullfp16")
    set(i8mm ${dot} "SHELL:-Xclang -target-feature -Xclang +i8mm")
  endif()
  junco_add_kernels(vector neon ${neon})
  junco_add_kernels(dot neon ${neon})
  junco_add_kernels(dot neondot ${neon} ${dot})
  junco_add_kernels(float16 neonfp16 ${neon} ${fp16})
  junco_add_kernels(dot neoni8mm ${i8mm})
else()
  message(FATAL_ERROR "Junco needs a 64-bit x86 or Arm system, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()
