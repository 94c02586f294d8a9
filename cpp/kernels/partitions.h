// Splits the state of a keyed analyzer by the hash of each key. See _analyzers/keyed.py.
#pragma once

#include <vector>

#include "kernels/hashes.h"

namespace fullpass {

struct Partition {
  StringsBuilder keys;
  Buffer<int64_t> entries, groups;  // Which entries of the summary it has, and their groups there.
};

// Key k owns the groups from k * width on. Six bits of its hash, from `shift` on, decide where it goes.
inline std::vector<Partition> partition_keys(const StringsView& keys, const int64_t* groups, size_t size, size_t width,
                                             unsigned shift, size_t count) {
  uint8_t owners[64];
  for (size_t i = 0; i < 64; ++i) owners[i] = static_cast<uint8_t>(i % count);
  const Buffer<uint64_t> places(keys.size);  // First the hashes, and then place << 8 | partition.
  fingerprint64(keys, places.data());
  size_t sizes[64] = {}, nbytes[64] = {};
  for (size_t k = 0; k < keys.size; ++k) {
    const size_t owner = owners[places[k] >> shift & 63];
    places[k] = sizes[owner]++ << 8 | owner, nbytes[owner] += keys[k].size();
  }
  std::vector<Partition> out(count);
  for (size_t i = 0; i < count; ++i) {
    out[i].keys.offsets.room(sizes[i]), out[i].keys.data.room(nbytes[i] + 16);
    out[i].entries.room(std::min(sizes[i], size)), out[i].groups.room(std::min(sizes[i], size));
  }
  for (size_t k = 0; k < keys.size; ++k) out[places[k] & 255].keys.push(keys[k], keys.limit());
  for (size_t i = 0; i < size; ++i) {
    const auto group = static_cast<size_t>(groups[i]), k = width > 1 ? group / width : group;
    if (k >= keys.size) throw std::out_of_range("no such key");
    Partition& owner = out[places[k] & 255];
    owner.entries.push(static_cast<int64_t>(i));
    owner.groups.push(static_cast<int64_t>(group + ((places[k] >> 8) - k) * width));
  }
  return out;
}

}  // namespace fullpass
