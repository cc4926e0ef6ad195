# Cross-compiles for 64-bit Arm with Debian's g++-aarch64-linux-gnu, and runs the tests under qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
# ./run test arm unpacks the libraries that the core needs here.
set(CMAKE_FIND_ROOT_PATH ${CMAKE_CURRENT_LIST_DIR}/../build/arm_root)
# Pages have 16 KiB, as on a Raspberry Pi 5.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu max -p 16384 -L /usr/aarch64-linux-gnu)
