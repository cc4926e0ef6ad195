// A plug-in for qemu-user 7.2 that counts how often each block of the guest's code runs. A block ends at a branch or at
// the end of a page. The guest must have one thread.
//
// The guest sends signals by making any system call on the descriptor `signal_descriptor`. A second argument of 0
// clears the counts. Any other number writes them to FOLDER/NUMBER, as lines of: address, count, machine code. FOLDER
// is the plug-in's argument, as in `-plugin block_counter.so,folder=FOLDER`.

#include <cstdint>
#include <deque>
#include <fstream>
#include <iomanip>
#include <string>
#include <vector>

// Debian has no package with qemu-plugin.h, so these declare version 1 of its interface.
extern "C" {
struct Translation;
struct Instruction;
using OnSyscall = void (*)(uint64_t plugin, unsigned cpu, int64_t number, uint64_t, uint64_t, uint64_t, uint64_t,
                           uint64_t, uint64_t, uint64_t, uint64_t);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*)(uint64_t plugin, Translation*));
void qemu_plugin_register_vcpu_syscall_cb(uint64_t plugin, OnSyscall);
void qemu_plugin_register_vcpu_tb_exec_inline(Translation*, int operation, void* counter, uint64_t operand);
uint64_t qemu_plugin_tb_vaddr(const Translation*);
size_t qemu_plugin_tb_n_insns(const Translation*);
Instruction* qemu_plugin_tb_get_insn(const Translation*, size_t index);
const uint8_t* qemu_plugin_insn_data(const Instruction*);
size_t qemu_plugin_insn_size(const Instruction*);

int qemu_plugin_version = 1;
}

namespace {

constexpr uint64_t signal_descriptor = 0x4a554e43;
constexpr int add_to_uint64 = 0;

struct Block {
  uint64_t address = 0;
  uint64_t count = 0;
  std::vector<uint8_t> code;
};

std::deque<Block> blocks;  // qemu holds the counts' addresses, so they must not move.
std::string folder;

void on_translation(uint64_t /*plugin*/, Translation* translation) {
  Block& block = blocks.emplace_back();
  block.address = qemu_plugin_tb_vaddr(translation);
  for (size_t index = 0; index < qemu_plugin_tb_n_insns(translation); ++index) {
    const Instruction* instruction = qemu_plugin_tb_get_insn(translation, index);
    const uint8_t* bytes = qemu_plugin_insn_data(instruction);
    block.code.insert(block.code.end(), bytes, bytes + qemu_plugin_insn_size(instruction));
  }
  qemu_plugin_register_vcpu_tb_exec_inline(translation, add_to_uint64, &block.count, 1);
}

void write_counts(uint64_t number) {
  std::ofstream file(folder + "/" + std::to_string(number));
  for (const Block& block : blocks) {
    if (block.count == 0) continue;
    file << std::dec << block.address << ' ' << block.count << ' ' << std::hex << std::setfill('0');
    for (const int byte : block.code) file << std::setw(2) << byte;
    file << '\n';
  }
}

}  // namespace

extern "C" int qemu_plugin_install(uint64_t plugin, const void* /*info*/, int count, char** arguments) {
  if (count != 1) return 1;
  folder = arguments[0];
  folder.erase(0, folder.find('=') + 1);
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
  qemu_plugin_register_vcpu_syscall_cb(
      plugin, [](uint64_t, unsigned, int64_t, uint64_t descriptor, uint64_t number, auto... /*others*/) {
        if (descriptor != signal_descriptor) return;
        if (number != 0) write_counts(number);
        for (Block& block : blocks) block.count = 0;
      });
  return 0;
}
