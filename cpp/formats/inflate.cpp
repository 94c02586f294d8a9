#include "formats/inflate.h"

#include <array>

#include "formats/prefix_codes.h"

namespace fullpass {
namespace {

constexpr size_t kHistory = 32 << 10;  // How far back a match may start.
constexpr size_t kPiece = 512 << 10, kSlack = 512;  // The last symbols of a piece write past its end.
constexpr size_t kStride = 32;  // Every copy moves so many bytes, and the next overwrites the excess.
constexpr unsigned kEndOfBlock = 256, kLengths = 29, kDistances = 30;

// A length's or a distance's symbol stands for `least`, plus a number in the bits after it.
struct Range {
  uint16_t least;
  uint8_t extra_bits;
};

// Each run of `alike` symbols after the first two has one more extra bit.
template <size_t size>
constexpr std::array<Range, size> make_ranges(unsigned least, unsigned alike) {
  std::array<Range, size> ranges{};
  for (unsigned i = 0; i < size; least += 1u << ranges[i++].extra_bits) {
    ranges[i] = {static_cast<uint16_t>(least), static_cast<uint8_t>(i < alike ? 0 : i / alike - 1)};
  }
  if (size == kLengths) ranges[size - 1] = {258, 0};
  return ranges;
}
constexpr auto kLengthRanges = make_ranges<kLengths>(3, 4);
constexpr auto kDistanceRanges = make_ranges<kDistances>(1, 2);

// May write a stride past the end.
inline void copy_match(char* out, size_t distance, size_t length) {
  const char* from = out - distance;
  char* const end = out + length;
  // A match that overlaps itself repeats, so what is written so far can be copied as well.
  for (; distance < kStride && out < end; out += distance, distance *= 2) std::memmove(out, from, kStride);
  for (; out < end; out += kStride, from += kStride) std::memcpy(out, from, kStride);
}

// What the next few bits mean, if that is one or two literals or a whole short match.
struct Shortcuts {
  static constexpr unsigned kBits = 12, kSize = 1 << kBits;
  static_assert(2 * (kBits + 13) + kBits <= 64, "a refill must last for two shortcuts, and the next one's index");
  struct Copy {
    uint16_t value;  // The literals, or else the least distance.
    uint8_t length;  // Above 2 for a match.
    uint8_t bits_before_distance;
  };

  // The table grows by a bit at a time, and takes what fills exactly so many.
  void assign(const PrefixCode& symbols, const PrefixCode& distances) {
    widths[0] = 0, copies[0] = {};
    for (unsigned total = 1; total <= kBits; ++total) {
      widen(widths, total), widen(copies, total);
      const auto set = [&](unsigned index, unsigned value, unsigned length, unsigned extra_bits) {
        widths[index] = static_cast<uint8_t>(total + extra_bits);
        copies[index] = {static_cast<uint16_t>(value), static_cast<uint8_t>(length), static_cast<uint8_t>(total)};
      };
      for (unsigned used = 1; used <= total; ++used) {
        for (const auto [symbol, bits] : symbols.words_of(used)) {
          if (symbol < kEndOfBlock) {
            if (used == total) {
              set(bits, symbol, 1, 0);
              continue;
            }
            for (const auto second : symbols.words_of(total - used)) {
              if (second.symbol < kEndOfBlock) set(bits | second.bits << used, symbol | second.symbol << 8, 2, 0);
            }
          } else if (symbol - kEndOfBlock - 1 < kLengths) {
            const auto [least, extra_bits] = kLengthRanges[symbol - kEndOfBlock - 1];
            const unsigned before = used + extra_bits;
            if (before >= total) continue;
            for (const auto second : distances.words_of(total - before)) {
              if (second.symbol >= kDistances) continue;
              const Range distance = kDistanceRanges[second.symbol];
              // One stride must copy it, so it may not overlap itself.
              const unsigned longest = std::min<unsigned>({kStride, distance.least, least + (1u << extra_bits) - 1});
              for (unsigned length = least; length <= longest; ++length) {
                set(bits | (length - least) << used | second.bits << before, distance.least, length, distance.extra_bits);
              }
            }
          }
        }
      }
    }
  }

  uint8_t widths[kSize];  // How many bits each takes, or 0 if there is no shortcut.
  Copy copies[kSize + kStride / sizeof(Copy)] = {};
};

}  // namespace

struct Inflater::State {
  enum Part { kHeader, kStored, kCoded };

  // All that one step changes, so that a step for which the input ran out can be undone.
  struct Cursor {
    BitReader bits;
    char* out;
    Part part = kHeader;
    bool is_last_block = false;
    size_t stored_left = 0;

    bool has_ended() const { return part == kHeader && is_last_block; }
  };

  void read_header(Cursor& at) {
    at.is_last_block = at.bits.take(1);
    const unsigned kind = at.bits.take(2);
    if (kind == 3) throw Corrupt("a block is of no known kind");
    at.part = kind ? kCoded : kStored;
    if (kind == 0) {
      at.bits.drop(-at.bits.position() % 8);
      at.stored_left = at.bits.take(16);
      if (at.bits.take(16) != (at.stored_left ^ 0xFFFF)) throw Corrupt("a stored block has two lengths");
    } else if (kind == 2) {
      has_fixed_codes = false;
      read_codes(at.bits);
    } else if (!std::exchange(has_fixed_codes, true)) {
      uint8_t lengths[288 + 32];
      for (unsigned i = 0; i < sizeof lengths; ++i) lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < 288 ? 8 : 5;
      assign_codes(lengths, 288, 32);
    }
  }

  // The lengths of a block's codes are themselves coded, with symbols for runs.
  void read_codes(BitReader& bits) {
    static constexpr uint8_t kOrder[] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
    const unsigned first = bits.take(5) + 257, second = bits.take(5) + 1, given = bits.take(4) + 4;
    uint8_t lengths[288 + 32] = {};
    for (unsigned i = 0; i < given; ++i) bits.refill(), lengths[kOrder[i]] = static_cast<uint8_t>(bits.take(3));
    distances.assign(lengths, sizeof kOrder);
    for (unsigned i = 0; i < first + second;) {
      bits.refill();
      const unsigned symbol = distances.read(bits);
      const unsigned run = symbol < 16 ? 1 : symbol == 16 ? 3 + bits.take(2) : symbol == 17 ? 3 + bits.take(3) : 11 + bits.take(7);
      if (symbol > 18 || (symbol == 16 && !i) || i + run > first + second) throw Corrupt("a Huffman code has wrong lengths");
      std::fill_n(lengths + i, run, static_cast<uint8_t>(symbol < 16 ? symbol : symbol == 16 ? lengths[i - 1] : 0));
      i += run;
    }
    assign_codes(lengths, first, second);
  }

  void assign_codes(const uint8_t* lengths, size_t first, size_t second) {
    symbols.assign(lengths, first), distances.assign(lengths + first, second);
    shortcuts.assign(symbols, distances);
  }

  // One literal or match of any kind, or false at the end of the block.
  [[gnu::always_inline]] bool decode_symbol(BitReader& bits, char*& out) const {
    const unsigned symbol = symbols.read(bits);
    if (symbol < kEndOfBlock) return *out++ = static_cast<char>(symbol), true;
    if (symbol == kEndOfBlock) return false;
    const auto read_number = [&](const auto& ranges, unsigned i) __attribute__((always_inline)) {
      if (i >= ranges.size()) throw Corrupt("a symbol is unknown");
      return size_t{ranges[i].least} + bits.take(ranges[i].extra_bits);
    };
    const size_t length = read_number(kLengthRanges, symbol - kEndOfBlock - 1);
    const size_t distance = read_number(kDistanceRanges, distances.read(bits));
    require_history(out, distance);
    copy_match(out, distance, length);
    return out += length, true;
  }

  void require_history(const char* out, size_t distance) const {
    if (distance > static_cast<size_t>(out - window.data())) throw Corrupt("a match starts before the data");
  }

  // Symbols for as long as neither buffer is near its end.
  [[gnu::noinline]] void decode_many(Cursor& at) const {
    BitReader bits = at.bits;
    bits.refill();
    char* out = at.out;
    const auto begin = reinterpret_cast<uintptr_t>(window.data());
    const char* const limit = window.data() + kHistory + kPiece;
    const auto take_shortcut = [&](size_t index) __attribute__((always_inline)) {
      const unsigned width = shortcuts.widths[index];
      if (__builtin_expect(!width, 0)) return false;
      const Shortcuts::Copy& copy = shortcuts.copies[index];
      const uintptr_t distance = copy.value + (bits.take(width) >> copy.bits_before_distance);
      const uintptr_t match = reinterpret_cast<uintptr_t>(out) - distance, literals = reinterpret_cast<uintptr_t>(&copy);
      const size_t length = copy.length;
      const uintptr_t is_match = -uintptr_t{length > 2};  // A mask, or the compiler would branch.
      if (__builtin_expect(static_cast<intptr_t>((match - begin) & is_match) < 0, 0)) require_history(out, distance);
      char stride[kStride];
      std::memcpy(stride, reinterpret_cast<const char*>(literals ^ ((match ^ literals) & is_match)), kStride);
      std::memcpy(out, stride, kStride);
      return out += length, true;
    };
    while (out < limit && bits.has_unread(24)) {
      const size_t index = bits.peek() % Shortcuts::kSize;  // Taken first, so as not to wait for the refill.
      bits.refill_unchecked();
      if (take_shortcut(index) && take_shortcut(bits.peek() % Shortcuts::kSize)) continue;
      bits.refill_unchecked();
      if (!decode_symbol(bits, out)) {
        at.part = kHeader;
        break;
      }
    }
    at.bits = bits, at.out = out;
  }

  // False if the input ran out.
  bool step(Cursor& at) {
    at.bits.refill();
    if (at.part == kHeader) {
      read_header(at);
    } else if (at.part == kStored) {
      const Bytes bytes = at.bits.take_bytes(std::min<size_t>(at.stored_left, window.data() + kHistory + kPiece - at.out));
      at.out = std::copy(bytes.begin(), bytes.end(), at.out);
      if (!(at.stored_left -= bytes.size())) at.part = kHeader;
      return !bytes.empty() || at.part == kHeader;
    } else if (!decode_symbol(at.bits, at.out)) {
      at.part = kHeader;
    }
    return !at.bits.is_past_end();
  }

  const Buffer<char> window{kHistory + kPiece + kSlack};
  Cursor cursor{BitReader({}), window.data()};
  PrefixCode symbols, distances;
  Shortcuts shortcuts;
  bool has_fixed_codes = false;
};

Inflater::Inflater() : state_(new State) {}
Inflater::~Inflater() = default;

Inflater::Piece Inflater::inflate(Bytes input) {
  State& state = *state_;
  State::Cursor& at = state.cursor;
  char* const begin = state.window.data();
  if (at.has_ended()) at = {BitReader({}), begin};
  if (at.out > begin + 2 * kHistory) at.out = std::copy(at.out - kHistory, at.out, begin);
  const char* const first = at.out;
  const unsigned used = at.bits.position() % 8;
  if (input.empty()) return {0, {first, 0}, false};
  at.bits = BitReader(input);
  at.bits.refill(), at.bits.drop(used);
  while (!at.has_ended() && at.out < begin + kHistory + kPiece) {
    State::Cursor next = at;
    try {
      if (!state.step(next)) break;
    } catch (const Corrupt&) {
      if (next.bits.is_past_end()) break;
      throw;
    }
    at = next;
    if (at.part == State::kCoded) state.decode_many(at);
  }
  return {(at.bits.position() + (at.has_ended() ? 7 : 0)) / 8, {first, static_cast<size_t>(at.out - first)}, at.has_ended()};
}

}  // namespace fullpass
