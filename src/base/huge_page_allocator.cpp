#include "base/huge_page_allocator.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/resource_budget.h"

namespace junco {
namespace {

constexpr size_t slab_size = 16 * huge_page_size;

/// A part of a slab. It returns its pages when it is freed, since other parts may keep the slab for long.
class SlabBlock {
 public:
  SlabBlock(std::shared_ptr<std::byte> slab, size_t offset, size_t size)
      : reservation_(size), slab_(std::move(slab)), offset_(offset), size_(size) {}
  SlabBlock(const SlabBlock&) = delete;
  SlabBlock& operator=(const SlabBlock&) = delete;
  ~SlabBlock() { discard_pages(start(), size_); }

  std::byte* start() const { return slab_.get() + offset_; }

 private:
  ResourceBudget::Reservation reservation_;
  std::shared_ptr<std::byte> slab_;
  size_t offset_;
  size_t size_;
};

}  // namespace

bool HugePageAllocator::may_share_pages(size_t size) { return size >= size_t{32} << 10 && size <= slab_size / 4; }

std::shared_ptr<std::byte> HugePageAllocator::allocate(size_t size) {
  // The last huge page is half empty on average, which a small model would notice.
  if (!may_share_pages(size) || std::max(total_ += size, expected_) < 2 * huge_page_size) {
    std::shared_ptr<std::byte> block = allocate_bytes(size);
    faults_.populate({block.get(), size}, {block.get(), size});
    return block;
  }
  std::shared_ptr<std::byte> slab = slab_.lock();
  if (!slab || slab_used_ + size > slab_size) {
    if (slab) discard_pages(slab.get() + slab_used_, slab_size - slab_used_);
    slab_ = slab = map_bytes(slab_size, true);
    slab_used_ = 0;
  }
  std::shared_ptr<std::byte> block = make_block<SlabBlock>(slab, slab_used_, size);
  const auto taken = static_cast<size_t>(round_up(static_cast<int64_t>(size), buffer_alignment));
  faults_.populate({slab.get(), slab_size}, {block.get(), taken});
  slab_used_ += taken;
  return block;
}

}  // namespace junco
