#include "kernels/unicode.h"

namespace fullpass {
namespace {

constexpr uint32_t kCapitalSigma = 0x3A3, kFinalSigma = 0x3C2;

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }
bool is_scalar(uint32_t point) { return point <= 0x10FFFF && (point < 0xD800 || point > 0xDFFF); }

struct Character {
  uint32_t point;
  size_t size;  // In bytes; 0 if the text does not begin with UTF-8.
};

Character decode_first(Bytes text) {
  if (text.empty()) return {};
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const size_t size = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || size > text.size()) return {};
  uint32_t point = lead & (0x7F >> size);
  for (size_t i = 1; i < size; ++i) {
    if (!is_continuation(text[i])) return {};
    point = point << 6 | (text[i] & 0x3F);
  }
  constexpr uint32_t kLeast[] = {0x80, 0x800, 0x10000};  // Below these it is overlong.
  return point >= kLeast[size - 2] && is_scalar(point) ? Character{point, size} : Character{};
}

Character decode_last(Bytes text) {
  if (text.empty()) return {};
  size_t size = 1;
  while (size < std::min<size_t>(text.size(), 4) && is_continuation(text[text.size() - size])) ++size;
  const Character last = decode_first(text.substr(text.size() - size));
  return last.size == size ? last : Character{};
}

void encode(uint32_t point, Buffer<char>& out) {
  if (!is_scalar(point)) point = 0xFFFD;  // Only a damaged table gives these.
  if (point < 0x80) return out.push(static_cast<char>(point));
  const size_t size = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
  char* at = out.grow(size);
  for (size_t i = size - 1; i > 0; --i, point >>= 6) at[i] = static_cast<char>(0x80 | (point & 0x3F));
  at[0] = static_cast<char>(0xFF00 >> size | point);
}

// Records of `kWidth` words, sorted by the code point in the upper bits of their first word.
template <size_t kWidth>
class Section {
 public:
  static constexpr int kFlagBits = 10;

  // Takes a count and that many records from the front of `rest`, or as many as it has.
  explicit Section(CaseTable& rest) {
    if (rest.size == 0) return;
    records_ = reinterpret_cast<const uint32_t*>(rest.table) + 1;
    count_ = std::min<size_t>(static_cast<uint32_t>(rest.table[0]), (rest.size - 1) / kWidth);
    rest = {rest.table + 1 + count_ * kWidth, rest.size - 1 - count_ * kWidth};
  }

  static uint32_t point_of(const uint32_t* record) { return record[0] >> kFlagBits; }
  static uint32_t flags_of(const uint32_t* record) { return record[0] & ((1 << kFlagBits) - 1); }

  // The last record at or before `point`, or null.
  const uint32_t* find(uint32_t point) {
    if (point >= from_ && point < until_) return found_;  // A text keeps to few scripts.
    if (count_ == 0 || point < point_of(records_)) return nullptr;
    found_ = records_;
    for (size_t left = count_; left > 1; left -= left / 2) {
      found_ += point_of(found_ + left / 2 * kWidth) <= point ? left / 2 * kWidth : 0;
    }
    from_ = point_of(found_);
    until_ = found_ + kWidth < records_ + count_ * kWidth ? point_of(found_ + kWidth) : UINT32_MAX;
    return found_;
  }

 private:
  const uint32_t *records_ = nullptr, *found_ = nullptr;
  size_t count_ = 0;
  uint32_t from_ = 0, until_ = 0;
};

// The layout of the table is described in _ops/case_tables.py.
class CaseMapper {
 public:
  explicit CaseMapper(CaseTable sections) : runs_(sections), expansions_(sections), kinds_(sections) {}

  void map(uint32_t point, Buffer<char>& out) {
    if (const uint32_t* run = runs_.find(point)) {
      const uint32_t distance = point - runs_.point_of(run), flags = runs_.flags_of(run);
      if (distance <= flags >> 1 && !(distance & flags & 1)) return encode(point + run[1], out);
    }
    const uint32_t* expansion = expansions_.find(point);
    if (!expansion || expansions_.point_of(expansion) != point) return encode(point, out);
    encode(expansion[1], out);  // Even a damaged table drops no character, which could join stray bytes.
    for (size_t i = 2; i < 4 && expansion[i]; ++i) encode(expansion[i], out);
  }

  // Unicode's Final_Sigma: a cased letter comes before and none after, ignorable characters aside.
  bool ends_word(Bytes before, Bytes after) {
    Character next;
    while (kind_of(next = decode_last(before)) == kIgnorable) before.remove_suffix(next.size);
    if (kind_of(next) != kCased) return false;
    while (kind_of(next = decode_first(after)) == kIgnorable) after.remove_prefix(next.size);
    return kind_of(next) != kCased;
  }

 private:
  static constexpr uint32_t kOther = 0, kIgnorable = 1, kCased = 2;

  uint32_t kind_of(Character character) {
    const uint32_t* record = character.size ? kinds_.find(character.point) : nullptr;
    if (!record) return kOther;
    // Whatever the table says, a scan stops at the next sigma, so the time stays linear.
    return character.point == kCapitalSigma ? kCased : kinds_.flags_of(record);
  }

  Section<2> runs_;
  Section<4> expansions_;
  Section<1> kinds_;
};

// Maps the ASCII that `text` begins with, and returns its length. The 26 letters from `first` change.
size_t map_ascii(Bytes text, uint8_t first, Buffer<char>& out) {
  constexpr uint64_t kOnes = 0x0101010101010101, kHighBits = 0x80 * kOnes;
  char* to = out.room(text.size());
  size_t i = 0;
  for (; i + 8 <= text.size(); i += 8) {
    uint64_t word = load<uint64_t>(text.data() + i);
    if (word & kHighBits) break;
    // The first sum sets the high bit of each byte from `first` on, the second from 26 later.
    const uint64_t letters = (word + (0x80u - first) * kOnes) & ~(word + (0x80u - 26 - first) * kOnes);
    word ^= (letters & kHighBits) >> 2;
    std::memcpy(to + i, &word, 8);
  }
  for (; i < text.size() && !(text[i] & 0x80); ++i) {
    to[i] = static_cast<char>(text[i] ^ (static_cast<uint8_t>(text[i] - first) < 26 ? 0x20 : 0));
  }
  out.grow(i);
  return i;
}

}  // namespace

void map_case(std::string_view utf8, CaseTable table, Buffer<char>& out) {
  if (table.size == 0) return out.append(utf8.data(), utf8.size());
  const uint8_t first_letter = table.table[0] ? 'a' : 'A';
  size_t i = map_ascii(utf8, first_letter, out);
  if (i == utf8.size()) return;
  CaseMapper mapper({table.table + 1, table.size - 1});
  while (i < utf8.size()) {
    const auto [point, size] = decode_first(utf8.substr(i));
    if (size == 1) {
      i += map_ascii(utf8.substr(i), first_letter, out);
    } else if (size == 0) {
      out.push(utf8[i++]);
    } else {
      if (point == kCapitalSigma && mapper.ends_word(utf8.substr(0, i), utf8.substr(i + size))) {
        encode(kFinalSigma, out);
      } else {
        mapper.map(point, out);
      }
      i += size;
    }
  }
}

}  // namespace fullpass
