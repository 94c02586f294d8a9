// DEFLATE's bits, and the canonical Huffman codes that it reads from them.
#pragma once

#include "runtime/bytes.h"

namespace fullpass {

// Reads from the lowest bit of each byte on. Past the input's end it gives zeros.
class BitReader {
 public:
  explicit BitReader(Bytes input) : input_(input) {}

  // After either refill, 56 bits may be taken and 64 may be looked at.
  void refill() {
    char word[8] = {};
    if (at_ < input_.size()) input_.copy(word, 8, at_);
    add(load<uint64_t>(word));
  }
  void refill_unchecked() { add(load<uint64_t>(input_.data() + at_)); }
  bool has_unread(size_t nbytes) const { return at_ + nbytes <= input_.size(); }

  uint64_t peek() const { return bits_; }
  void drop(unsigned count) { bits_ >>= count, count_ -= count; }
  unsigned take(unsigned count) {
    const auto value = static_cast<unsigned>(bits_ & ((uint64_t{1} << count) - 1));
    drop(count);
    return value;
  }
  // Up to `most` whole bytes. The position must be at a byte's edge.
  Bytes take_bytes(size_t most) {
    const Bytes bytes = input_.substr(position() / 8, most);
    at_ = position() / 8 + bytes.size(), bits_ = count_ = 0;
    return bytes;
  }
  size_t position() const { return 8 * at_ - count_; }
  bool is_past_end() const { return position() > 8 * input_.size(); }

 private:
  void add(uint64_t word) {
    bits_ |= word << count_;
    at_ += (63 - count_) / 8, count_ |= 56;
  }

  Bytes input_;
  size_t at_ = 0;
  uint64_t bits_ = 0;
  unsigned count_ = 0;
};

// Gives a table that is indexed by `bits - 1` bits one more, which no entry so far depends on.
template <class Entry>
void widen(Entry* table, unsigned bits) {
  std::copy_n(table, size_t{1} << (bits - 1), table + (size_t{1} << (bits - 1)));
}

class PrefixCode {
 public:
  static constexpr unsigned kLongest = 15, kMostSymbols = 288;
  struct Word {
    uint16_t symbol, bits;  // The bits as they are read.
  };
  struct Words {
    const Word *first, *last;
    const Word* begin() const { return first; }
    const Word* end() const { return last; }
  };

  // From the length of each symbol's word, which is 0 if it has none.
  void assign(const uint8_t* lengths, size_t symbols) {
    unsigned next[kLongest + 1] = {};
    for (size_t symbol = 0; symbol < symbols; ++symbol) ++next[lengths[symbol]];
    for (unsigned length = 0; length <= kLongest; ++length) {
      starts_[length + 1] = starts_[length] + next[length];
      next[length] = starts_[length];
    }
    for (uint16_t symbol = 0; symbol < symbols; ++symbol) words_[next[lengths[symbol]]++].symbol = symbol;
    table_[0] = 0, mask_ = 0;
    for (unsigned length = 1, number = 0; starts_[length] < symbols; ++length, number *= 2) {
      widen(table_, length), mask_ = (1u << length) - 1;
      for (unsigned i = starts_[length]; i < starts_[length + 1]; ++i, ++number) {
        if (number > mask_) throw Corrupt("a Huffman code has too many words");
        words_[i].bits = static_cast<uint16_t>(reverse(number) >> (16 - length));
        table_[words_[i].bits] = static_cast<uint16_t>(words_[i].symbol << 4 | length);
      }
    }
  }

  Words words_of(unsigned length) const { return {words_ + starts_[length], words_ + starts_[length + 1]}; }

  // The next symbol, or kMostSymbols if the bits are no word.
  unsigned read(BitReader& bits) const {
    // Most words are short, and are found in the part of the table that stays in the cache.
    unsigned entry = table_[bits.peek() & mask_ & 0x3FF];
    if ((entry & 15) - 1 >= 10) {
      if (!(entry = table_[bits.peek() & mask_])) entry = kMostSymbols << 4 | kLongest;
    }
    bits.drop(entry & 15);
    return entry >> 4;
  }

 private:
  static unsigned reverse(unsigned x) {
    x = (x & 0x5555) << 1 | (x >> 1 & 0x5555);
    x = (x & 0x3333) << 2 | (x >> 2 & 0x3333);
    x = (x & 0x0F0F) << 4 | (x >> 4 & 0x0F0F);
    return (x & 0xFF) << 8 | x >> 8;
  }

  unsigned mask_ = 0, starts_[kLongest + 2] = {};
  Word words_[kMostSymbols];  // By length, from `starts_` on.
  uint16_t table_[1 << kLongest];
};

}  // namespace fullpass
