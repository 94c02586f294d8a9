// Random orders as pure functions of a seed. Saved iterator states depend on them, so they must never change.
#pragma once

#include "runtime/bytes.h"

namespace fullpass {

// Output number `position` of SplitMix64, as `mix` in _random.py gives it.
inline uint64_t mix(uint64_t seed, uint64_t position) {
  uint64_t state = seed + (position + 1) * 0x9E3779B97F4A7C15;
  state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9;
  state = (state ^ state >> 27) * 0x94D049BB133111EB;
  return state ^ state >> 31;
}

// Sorts the entries that `make(i)` gives, whose keys are distinct and spread evenly: into as many bins
// as there are entries, then by insertion. `ends` is room for one number more than that.
template <class Entry, class Make>
void sort_random(size_t size, size_t* ends, Entry* sorted, Make make) {
  const auto bin = [=](const Entry& entry) { return static_cast<size_t>(__uint128_t{entry.key} * size >> 64); };
  std::fill_n(ends, size + 1, 0);
  for (size_t i = 0; i < size; ++i) ++ends[bin(make(i)) + 1];
  for (size_t i = 0; i < size; ++i) ends[i + 1] += ends[i];
  for (size_t i = 0; i < size; ++i) {
    const Entry entry = make(i);
    sorted[ends[bin(entry)]++] = entry;
  }
  for (size_t i = 1; i < size; ++i) {
    for (size_t j = i; j && sorted[j].key < sorted[j - 1].key; --j) std::swap(sorted[j], sorted[j - 1]);
  }
}

// Positions that permute each of `runs` consecutive runs of `size`, each in its own way.
inline Buffer<int64_t> permute_runs(uint64_t seed, size_t size, size_t runs, uint64_t first_run) {
  struct Keyed {
    uint64_t key;  // Random, but for the position in its low bits.
  };
  const uint64_t low = size < 2 ? 1 : UINT64_MAX >> __builtin_clzll(size - 1);
  Buffer<int64_t> order;
  const Buffer<Keyed> sorted(size);
  const Buffer<size_t> ends(size + 1);
  order.room(size * runs);
  for (size_t run = 0; run < runs; ++run) {
    const uint64_t own = mix(seed, first_run + run);
    sort_random(size, ends.data(), sorted.data(), [=](size_t i) { return Keyed{(mix(own, i) & ~low) | i}; });
    int64_t* const out = order.grow(size);
    for (size_t i = 0; i < size; ++i) out[i] = static_cast<int64_t>(run * size + (sorted[i].key & low));
  }
  return order;
}

}  // namespace fullpass
