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

// Advice to the kernel on the whole large pages within a buffer, if it has several.
inline void advise(void* memory, size_t nbytes, int advice) {
  constexpr uintptr_t kPage = 2 << 20;
  const uintptr_t start = reinterpret_cast<uintptr_t>(memory), first = (start + kPage - 1) & ~(kPage - 1);
  if (nbytes >= 2 * kPage) madvise(reinterpret_cast<void*>(first), (start + nbytes - first) & ~(kPage - 1), advice);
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
      shrink_to(std::max(total_ - std::min(total_, nbytes), kBudget / 8));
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
    for (; total_ > nbytes; kept_.pop_back()) {
      total_ -= kept_.back().nbytes;
      discard(kept_.back().memory, kept_.back().nbytes);
    }
  }

  std::mutex mutex_;
  std::deque<Spare> kept_;  // The newest first.
  size_t total_ = 0;
};

// Not initialized. Throws std::bad_alloc, so it is never null.
inline void* allocate(size_t nbytes) {
  void* memory = Spares::holds(nbytes) ? Spares::shared().take(nbytes) : nullptr;
  if (memory) return memory;
  if (!(memory = std::malloc(std::max<size_t>(nbytes, 1)))) {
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
