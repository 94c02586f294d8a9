#include "kernels/token_table.h"

#include <array>

#include "kernels/simd.h"

namespace fullpass {
namespace {
constexpr size_t kGroup = 64;  // Tokens whose slots are fetched from memory together.
constexpr auto kBits = [] {
  std::array<uint64_t, kGroup> bits{};
  for (size_t i = 0; i < kGroup; ++i) bits[i] = uint64_t{1} << i;
  return bits;
}();

size_t home_in_index(Bytes token, size_t size) { return static_cast<size_t>(__uint128_t{fingerprint64(token)} * size >> 64); }

}  // namespace

TokenTable::TokenTable(size_t room) { make_room(std::max(room, kGroup)); }

void TokenTable::make_room(size_t tokens) {
  if (tokens >= UINT32_MAX) throw std::length_error("more than 4 billion distinct tokens in one table");
  // Small tables stay sparse, to spare mispredicted branches; large ones fill up, to spare memory.
  const size_t needed = std::min(4 * tokens, tokens + tokens / 2 + (size_t{1} << 14));
  if (needed <= slots_.size()) return;
  while (size_t{1} << (64 - shift_) < needed) --shift_;
  const Buffer<Slot> old = std::exchange(slots_, Buffer<Slot>(size_t{1} << (64 - shift_)));
  std::memset(slots_.data(), 0, slots_.size() * sizeof(Slot));
  // The used slots come first, as a branch on each would be mispredicted.
  for (size_t i = 0, used = 0; i < old.size(); ++i) old[used] = old[i], used += old[i].number != 0;
  for (size_t i = 0; i < size_; ++i) {
    size_t at = home(old[i].word);
    while (slots_[at].number) at = (at + 1) & (slots_.size() - 1);
    slots_[at] = old[i];
  }
}

// Writes to `out` each token's number, or -1. Then it visits in order the long tokens, whose hash alone
// was compared, and with `adds` the unknown ones, each with the slot that holds it or is free for it.
template <bool adds, class Visit>
void TokenTable::look_up(const StringsView tokens, size_t first, size_t count, int64_t* __restrict out, Visit visit) const {
  uint64_t words[kGroup], lengths[kGroup], places[kGroup];
  const auto read = [&](const StringsView view) FULLPASS_INLINE {
    for (size_t i = 0; i < count; ++i) {
      const Bytes token = view[first + i];
      words[i] = word_of(token, view.limit()), lengths[i] = token.size();
    }
  };
  // Packed tokens, the usual kind, get a loop of their own.
  tokens.codes || tokens.stride != 1 ? read(tokens) : read({tokens.data, tokens.bounds, 1, nullptr, 0});
  Slot* const slots = slots_.data();
  uint64_t moving = 0, visited = 0;  // A bit for each token, as branches would be mispredicted.
  simd::run([&, count, slots, out, shift = shift_]() FULLPASS_INLINE {
    uint64_t found[kGroup][2], met_another = 0, needs_visit = 0;  // Slots as two words, which vectorises.
    for (size_t i = 0; i < count; ++i) places[i] = mix(words[i]) >> shift;
    for (size_t i = 0; i < count; ++i) std::memcpy(found[i], slots + places[i], sizeof(Slot));
    for (size_t i = 0; i < count; ++i) {
      const uint64_t number = found[i][1] >> 32, difference = (found[i][0] ^ words[i]) | (found[i][1] ^ lengths[i]) << 32;
      out[i] = static_cast<int64_t>(number) - 1;
      met_another |= kBits[i] & -uint64_t{difference != 0} & -uint64_t{number != 0};
      needs_visit |= kBits[i] & (-uint64_t{lengths[i] > 8} | -uint64_t{adds && !number});
    }
    moving = met_another, visited = needs_visit;
  });
  // Each round moves those that met another token one slot on.
  for (const size_t mask = slots_.size() - 1; uint64_t left = std::exchange(moving, 0);) {
    for (; left; left &= left - 1) {
      const size_t i = __builtin_ctzll(left);
      const Slot slot = slots[places[i] = (places[i] + 1) & mask];
      __builtin_prefetch(slots + ((places[i] + 3) & mask));
      out[i] = int64_t{slot.number} - 1;
      const bool differs = (slot.word != words[i]) | (slot.length != static_cast<uint32_t>(lengths[i]));
      moving |= uint64_t(differs & (slot.number != 0)) << i, visited |= uint64_t{adds && !slot.number} << i;
    }
  }
  for (; visited; visited &= visited - 1) {
    const size_t i = __builtin_ctzll(visited);
    Slot& slot = slots[probe(tokens[first + i], words[i], places[i])];
    visit(first + i, words[i], slot);
    out[i] = int64_t{slot.number} - 1;
  }
}

TokenTable::TokenTable(const StringsView& tokens) : TokenTable(tokens.size) {
  borrowed_ = tokens;
  int64_t numbers[kGroup];
  for (size_t first = 0; first < tokens.size; first += kGroup) {
    look_up<true>(tokens, first, std::min(kGroup, tokens.size - first), numbers, [&](size_t i, uint64_t word, Slot& slot) {
      if (slot.number) return;
      slot = {word, static_cast<uint32_t>(tokens[i].size()), static_cast<uint32_t>(i + 1)};
      ++size_;
    });
  }
}

void TokenTable::insert(const StringsView& tokens, int64_t* out) {
  if (borrowed_) throw std::logic_error("this table takes no more tokens");
  for (size_t first = 0; first < tokens.size; first += kGroup) {
    const size_t count = std::min(kGroup, tokens.size - first);
    make_room(size() + count);
    look_up<true>(tokens, first, count, out + first, [&](size_t i, uint64_t word, Slot& slot) {
      if (slot.number) return;
      const Bytes token = tokens[i];
      tokens_.push(token, tokens.limit());
      slot = {word, static_cast<uint32_t>(token.size()), static_cast<uint32_t>(++size_)};
    });
  }
}

Buffer<uint32_t> TokenTable::make_index(const StringsView& tokens) {
  if (tokens.size >= UINT32_MAX) throw std::length_error("more than 4 billion distinct tokens in one table");
  Buffer<uint32_t> index(tokens.size + tokens.size / 2 + 1);
  std::fill_n(index.data(), index.size(), 0);
  for (size_t i = 0; i < tokens.size; ++i) {
    size_t at = home_in_index(tokens[i], index.size());
    while (index[at] && tokens[index[at] - 1] != tokens[i]) at = at + 1 < index.size() ? at + 1 : 0;
    if (!index[at]) index[at] = static_cast<uint32_t>(i + 1);
  }
  return index;
}

// The index comes from a file, so it may be full, or point anywhere.
int64_t TokenTable::find_in_index(Bytes token) const {
  size_t at = home_in_index(token, index_size_);
  for (size_t left = index_size_; left; --left, at = at + 1 < index_size_ ? at + 1 : 0) {
    const size_t position = size_t{index_[at]} - 1;
    if (position >= borrowed_->size) break;
    if ((*borrowed_)[position] == token) return static_cast<int64_t>(position);
  }
  return -1;
}

void TokenTable::find(const StringsView& tokens, int64_t* out) const {
  if (index_) {
    for (size_t i = 0; i < tokens.size; ++i) out[i] = find_in_index(tokens[i]);
    return;
  }
  for (size_t first = 0; first < tokens.size; first += kGroup) {
    look_up<false>(tokens, first, std::min(kGroup, tokens.size - first), out + first, [](size_t, uint64_t, Slot&) {});
  }
}

}  // namespace fullpass
