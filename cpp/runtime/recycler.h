// malloc, realloc and free, except that freed large buffers are kept for the next block of rows.
//
// malloc returns such buffers to the kernel, which then has to map and clear every page again.
// Raising malloc's thresholds would avoid that too, but for the whole of the user's process.
// All memory here is malloc's, so std::free may take the place of `release`.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <new>

#include <sys/mman.h>

#ifdef __APPLE__
#include <malloc/malloc.h>
#else
#include <malloc.h>
#endif

namespace fullpass::recycler {

inline size_t capacity_of(void* memory) {
#ifdef __APPLE__
  return malloc_size(memory);
#else
  return malloc_usable_size(memory);
#endif
}

constexpr uintptr_t kHugePage = 2 << 20;

// Advice to the kernel on the whole huge pages within a buffer.
inline void advise(void* memory, size_t nbytes, int advice) {
  const uintptr_t start = reinterpret_cast<uintptr_t>(memory), first = (start + kHugePage - 1) & ~(kHugePage - 1);
  if (first + kHugePage <= start + nbytes) madvise(reinterpret_cast<void*>(first), (start + nbytes - first) & ~(kHugePage - 1), advice);
}

// A buffer that starts at a huge page's edge needs the fewest small pages, whose first use is slow.
inline void* allocate_fresh(size_t nbytes) {
  if (nbytes < kHugePage) return std::malloc(std::max<size_t>(nbytes, 1));
  void* memory;
  return posix_memalign(&memory, kHugePage, nbytes) ? nullptr : memory;
}

// malloc would keep a large buffer's pages in one thread's heap, and a long job's memory would creep up.
inline void discard(void* memory, size_t nbytes) {
  advise(memory, nbytes, MADV_DONTNEED);
  std::free(memory);
}

// Locks are only ever tried: no thread waits, and a fork that copied a held lock cannot hang.
class Spares {
 public:
#ifdef FULLPASS_NO_RECYCLING  // For sanitizers, which must see each buffer's true size and end.
  static constexpr size_t kSmallest = SIZE_MAX;
#else
  static constexpr size_t kSmallest = 32 << 10;
#endif
  static constexpr size_t kLargest = 32 << 20, kBudget = 64 << 20;

  static bool holds(size_t nbytes) { return nbytes >= kSmallest && nbytes <= kLargest; }
  static Spares& shared() {
    static auto* spares = new Spares;  // Never destroyed, as threads may free buffers during exit.
    return *spares;
  }

  // The most recently freed buffer that is at most half too large, or null.
  void* take(size_t nbytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return nullptr;
    const auto found = std::find_if(kept_.begin(), kept_.end(), [&](const Spare& spare) {
      return spare.nbytes >= nbytes && spare.nbytes - nbytes <= nbytes / 2;
    });
    if (found == kept_.end()) {  // Buffers of the wrong sizes must not add to the process's peak.
      // A small one does not make up for a large one, which the next block would have to replace.
      for (owed_ += nbytes; total_ > kBudget / 8 && kept_.back().nbytes <= owed_; drop_oldest()) owed_ -= kept_.back().nbytes;
      if (total_ <= kBudget / 8) owed_ = 0;
      return nullptr;
    }
    void* memory = found->memory;
    total_ -= found->nbytes;
    kept_.erase(found);
    return memory;
  }

  // Whether it kept the buffer. The oldest ones make room for it.
  bool keep(void* memory, size_t nbytes) noexcept try {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return false;
    shrink_to(kBudget - nbytes);
    kept_.push_front({memory, nbytes});
    total_ += nbytes;
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  void clear() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock) shrink_to(0);
  }

 private:
  struct Spare {
    void* memory;
    size_t nbytes;
  };

  void shrink_to(size_t nbytes) {
    while (total_ > nbytes) drop_oldest();
  }

  void drop_oldest() {
    total_ -= kept_.back().nbytes;
    discard(kept_.back().memory, kept_.back().nbytes);
    kept_.pop_back();
  }

  std::mutex mutex_;
  std::deque<Spare> kept_;  // The newest first.
  size_t total_ = 0, owed_ = 0;  // The latter: bytes allocated anew, for which no spare has gone yet.
};

// Not initialized. Throws std::bad_alloc, so it is never null.
inline void* allocate(size_t nbytes) {
  void* memory = Spares::holds(nbytes) ? Spares::shared().take(nbytes) : nullptr;
  if (memory) return memory;
  // With a little to spare, it also suits the next block, which may be slightly larger.
  if (Spares::holds(nbytes)) nbytes = std::min(nbytes + nbytes / 64, Spares::kLargest);
  if (!(memory = allocate_fresh(nbytes))) {
    Spares::shared().clear();
    if (!(memory = std::malloc(nbytes))) throw std::bad_alloc();
  }
#ifdef MADV_HUGEPAGE
  advise(memory, nbytes, MADV_HUGEPAGE);  // It spares most page faults, and misses in the TLB.
#endif
  return memory;
}

// `memory` may be null.
inline void release(void* memory) noexcept {
  const size_t nbytes = capacity_of(memory);
  if (!Spares::holds(nbytes) || !Spares::shared().keep(memory, nbytes)) discard(memory, nbytes);
}

// As realloc, but it never shrinks a buffer. If it throws, `memory` stays as it was.
inline void* reallocate(void* memory, size_t nbytes) {
  if (!memory) return allocate(nbytes);
  const size_t capacity = capacity_of(memory);
  if (nbytes <= capacity) return memory;
  void* moved = Spares::holds(nbytes) ? nullptr : std::realloc(memory, nbytes);
  if (moved) return moved;
  moved = std::memcpy(allocate(nbytes), memory, capacity);
  release(memory);
  return moved;
}

}  // namespace fullpass::recycler
