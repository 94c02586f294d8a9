// An open-addressed table that numbers strings in order of first appearance.
#pragma once

#include <optional>

#include "runtime/bytes.h"
#include "kernels/hashes.h"

namespace fullpass {

class TokenTable {
 public:
  // `room` is the number of tokens to expect. Asking for many more makes collisions rare.
  explicit TokenTable(size_t room = 0);
  // A table that takes no more tokens and copies none, so they must outlive it. Each has its
  // position as its number; of equal ones, the first.
  explicit TokenTable(const StringsView& tokens);

  // The same, without work, from what `make_index` gave. That is a quarter of the size, and so
  // suits a file, but takes more trips to memory. Saved plans hold it, so it can never change.
  TokenTable(const StringsView& tokens, const uint32_t* index, size_t size) : borrowed_(tokens), index_(index), index_size_(size) {}
  static Buffer<uint32_t> make_index(const StringsView& tokens);

  // Writes each token's number to `out`, adding those that are new.
  void insert(const StringsView& tokens, int64_t* out);
  // The same, with -1 for an unknown token. Safe from many threads.
  void find(const StringsView& tokens, int64_t* out) const;

  int64_t find(Bytes token, const char* limit) const {
    if (index_) return find_in_index(token);
    const uint64_t word = word_of(token, limit);
    return int64_t{slots_[probe(token, word, home(word))].number} - 1;
  }
  StringsView tokens() const { return borrowed_ ? *borrowed_ : tokens_.view(); }
  StringsBuilder release_tokens() && { return std::move(tokens_); }
  size_t size() const { return size_; }  // How many are distinct.
  size_t nbytes() const { return slots_.nbytes() + tokens_.data.nbytes() + tokens_.offsets.nbytes(); }

 private:
  // A token of up to eight bytes lies in its slot, so finding it touches one cache line.
  struct Slot {
    uint64_t word;  // The token itself, or a longer one's hash.
    uint32_t length;
    uint32_t number;  // From 1; 0 marks a free slot.
  };

  static uint64_t word_of(Bytes token, const char* limit) {
    const size_t n = token.size();
    if (n > 8) return fingerprint64(token);
    if (n && limit - token.data() >= 8) return load<uint64_t>(token.data()) & ~uint64_t{0} >> (64 - 8 * n);
    uint64_t word = 0;
    for (size_t i = 0; i < n; ++i) word |= uint64_t{static_cast<uint8_t>(token[i])} << 8 * i;
    return word;
  }
  static uint64_t mix(uint64_t word) {
    word = (word ^ word >> 32) * 0x9E3779B97F4A7C15;
    return (word ^ word >> 32) * 0xC2B2AE3D27D4EB4F;
  }
  size_t home(uint64_t word) const { return mix(word) >> shift_; }
  // The slot that holds the token, or else the free one where it belongs. The search starts `at`.
  size_t probe(Bytes token, uint64_t word, size_t at) const {
    for (;; at = (at + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[at];
      const bool alike = slot.word == word && slot.length == static_cast<uint32_t>(token.size());
      if (alike && token.size() <= 8) return at;
      if (!slot.number || (alike && tokens()[slot.number - 1] == token)) return at;
    }
  }
  template <bool adds, class Visit>
  void look_up(StringsView tokens, size_t first, size_t count, int64_t* out, Visit visit) const;
  void make_room(size_t tokens);
  int64_t find_in_index(Bytes token) const;

  Buffer<Slot> slots_;
  size_t size_ = 0;
  int shift_ = 64;
  StringsBuilder tokens_;
  std::optional<StringsView> borrowed_;
  const uint32_t* index_ = nullptr;  // Open-addressed positions, from 1.
  size_t index_size_ = 0;
};

}  // namespace fullpass
