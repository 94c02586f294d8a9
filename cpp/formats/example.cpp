#include "formats/example.h"

#include <optional>

#include "formats/feature.h"

namespace fullpass {

namespace {

// Records whose features are located together, to be decoded one feature at a time.
constexpr size_t kTile = 16;
constexpr const char* kKindNames[] = {"no", "bytes", "float", "int64"};

// Locates a map's leading entries while they are what writers emit for a short one: key then
// value, with every length in one byte. Returns how many bytes those are.
template <size_t words>
size_t locate_usual(Bytes map, const char* limit, NameTable::Glancing names, Located* found, size_t stride) {
  constexpr size_t kReach = 2 + Located::kLongest + Located::kSlack;
  const size_t room = static_cast<size_t>(limit - map.data());
  const char *at = map.data(), *const end = at + map.size();
  const char* const last = at + std::min(map.size(), room - std::min(room, kReach));
  // Each entry is stored two rounds late, when its place is known. Stored at once, it held up the
  // next entry's loads, and decoding took half as long again.
  Located unused, newer, older, *newer_place = &unused, *older_place = &unused;
  while (at < last) {
    prefetch(at, 4096);  // Each entry leads to the next, so a miss in the cache stalls everything.
    const auto head = load<uint32_t>(at);
    if ((head & 0x80FF80FF) != 0x000A000A) break;
    const size_t size = static_cast<uint8_t>(at[1]), key = head >> 24, value = size - key - 4;
    const char* const next = at + 2 + size;
    if (value > Located::kLongest || next > end || load<uint16_t>(at + 4 + key) != (value << 8 | tag(2))) break;
    const uint32_t number = names.glance<words>(at + 4, key);
    if (number >= NameTable::kUnsure) break;
    *std::exchange(older_place, newer_place) = std::exchange(older, newer);
    newer_place = found + number * stride, newer = {at + 6 + key, value};
    at = next;
  }
  *older_place = older, *newer_place = newer;
  return static_cast<size_t>(at - map.data());
}

// The record is well formed, but does not fit the spec.
struct BadFeature : Corrupt {
  BadFeature(Bytes name, const std::string& problem) : Corrupt("Feature " + quoted(name) + " " + problem) {}
};

[[noreturn]] void refuse(const Request& request, const std::string& problem) { throw BadFeature(request.name, problem); }

// Runs `work` on one record, and says whether it was sound.
template <class Work>
bool attempt(size_t record, Damages& damages, Work&& work) {
  try {
    work();
    return true;
  } catch (const BadFeature& error) {
    damages.push_back({record, error.what(), true});
  } catch (const Corrupt& error) {
    damages.push_back({record, error.what(), false});
  }
  return false;
}

void append(Kind kind, Bytes run, Decoded& out) {
  kind == kBytes ? out.values.push(run) : out.values.data.append(run.data(), run.size());
}

void append_missing(const Request& request, Decoded& out) {
  if (request.count < 0) return out.splits.push(out.splits[out.splits.size() - 1]);
  if (request.missing == kRefuse) refuse(request, "is missing. Give its spec a default_value.");
  for (const std::string& value : request.defaults) append(request.kind, value, out);
  if (request.missing == kNull) out.present.push(false);
}

[[gnu::noinline]] void append_any(const Located& feature, const Request& request, Decoded& out) {
  int64_t count = 0;
  const Kind kind = each_value(feature, [&](Kind found, Bytes run, size_t n) {
    append(found, run, out);
    count += static_cast<int64_t>(n);
  });
  if (kind == kNoKind || (!count && request.missing == kNull)) return append_missing(request, out);
  if (kind != request.kind) {
    refuse(request, std::string("holds ") + kKindNames[kind] + " values, but its spec says " +
                        kKindNames[request.kind] + " values. Types are never converted: correct its dtype.");
  }
  if (request.count < 0) return out.splits.push(out.splits[out.splits.size() - 1] + count);
  if (count != request.count) {
    refuse(request, "has " + std::to_string(count) + " values, but its spec says " +
                        std::to_string(request.count) + ". If its length varies, use VarLenFeature.");
  }
  if (request.missing == kNull) out.present.push(true);
}

// Whether a Feature of at least four bytes is a list of `kind` with one packed field.
template <Kind kind>
bool is_one_field(const Located& feature) {
  return load<uint32_t>(feature.data) == (tag(kind) | 2 << 8 | tag(1) << 16) + (feature.size - 4) * 0x01000100;
}

// Each `usual_` function takes Features for as long as they hold one short value in its usual
// encoding, and says how many it took. An empty one is taken too, if it needs no error.
size_t usual_strings(const Located* features, size_t count, StringsBuilder& out) {
  char *const first = out.data.room(count * Located::kLongest + 16), *to = first;
  const char* const base = out.data.data();
  int64_t* const ends = out.offsets.room(count);
  size_t i = 0;
  for (; i < count; ++i) {
    const Located feature = features[i];
    const uint64_t size = feature.size - 4;
    if (size > Located::kLongest - 4 || !is_one_field<kBytes>(feature)) break;
    std::memcpy(to, feature.data + 4, 16);
    for (size_t at = 16; at < size; at += 16) std::memcpy(to + at, feature.data + 4 + at, 16);
    ends[i] = (to += size) - base;
  }
  // The processor cannot follow so many columns, so fetch where the next tile will go.
  for (size_t ahead = 64; ahead <= 128; ahead += 64) prefetch(to, ahead), prefetch(reinterpret_cast<char*>(ends + i), ahead);
  out.data.grow(static_cast<size_t>(to - first));
  out.offsets.grow(i);
  return i;
}

bool read_usual(const Located& feature, uint32_t& value) {
  value = load<uint32_t>(feature.data + 4);
  return (feature.size == 8) & (load<uint32_t>(feature.data) == (tag(kFloats) | 6 << 8 | tag(1) << 16 | 4 << 24));
}

// A varint of up to eight bytes, without a branch on its length.
bool read_usual(const Located& feature, uint64_t& value) {
  constexpr uint64_t kMore = 0x8080808080808080;
  const uint64_t mask = ~uint64_t{0} >> ((96 - 8 * feature.size) & 63);
  const uint64_t bytes = load<uint64_t>(feature.data + 4) & mask;
  value = (bytes & 0x007F007F007F007F) | (bytes & 0x7F007F007F007F00) >> 1;
  value = (value & 0x00003FFF00003FFF) | (value & 0x3FFF00003FFF0000) >> 2;
  value = (value & 0x000000000FFFFFFF) | (value & 0x0FFFFFFF00000000) >> 4;
  return (feature.size - 5 < 8) & is_one_field<kInts>(feature) & ((bytes & kMore) == (mask >> 8 & kMore));
}

template <class Bits>
size_t usual_numbers(const Located* features, size_t count, const Request& request, Buffer<char>& out) {
  const bool list = request.count < 0, optional = list || request.missing != kRefuse;
  const Bits blank = optional && !list ? load<Bits>(request.defaults[0].data()) : 0;
  char *const first = out.room(count * sizeof(Bits)), *to = first;
  size_t i = 0;
  for (; i < count; ++i) {
    const Located feature = features[i];
    if (feature.size > Located::kLongest) break;
    Bits value;
    const bool empty = !feature.size;
    if (!(read_usual(feature, value) | (empty & optional))) break;
    value ^= (value ^ blank) & (Bits{0} - empty);  // Gaps come at random, so no branch.
    std::memcpy(to, &value, sizeof value);
    to += (empty & list) ? 0 : sizeof value;
  }
  prefetch(to, 64);
  out.grow(static_cast<size_t>(to - first));
  return i;
}

size_t append_usual(const Located* features, size_t count, const Request& request, Decoded& out) {
  if (request.kind == kNoKind || (request.count >= 0 && request.count != 1)) return 0;
  const size_t taken = request.kind == kBytes    ? usual_strings(features, count, out.values)
                       : request.kind == kFloats ? usual_numbers<uint32_t>(features, count, request, out.values.data)
                                                 : usual_numbers<uint64_t>(features, count, request, out.values.data);
  if (request.count < 0) {
    int64_t* const splits = out.splits.grow(taken);
    for (size_t i = 0; i < taken; ++i) splits[i] = *(splits + i - 1) + (features[i].size != 0);
  } else if (request.missing == kNull) {
    uint8_t* const present = out.present.grow(taken);
    for (size_t i = 0; i < taken; ++i) present[i] = features[i].size != 0;
  }
  return taken;
}

void append_blank(const Request& request, Decoded& out) {
  if (request.count < 0) return append_missing(request, out);
  const Bytes zero("\0\0\0\0\0\0\0\0", request.kind == kBytes ? 0 : value_size(request.kind));
  for (int64_t i = 0; i < request.count; ++i) append(request.kind, zero, out);
  if (request.missing == kNull) out.present.push(true);
}

// Consecutive records, of which each has a bit in `damaged`.
struct Tile {
  size_t first, count;
  Damages& damages;
  uint32_t damaged = 0;
};

void append_all(const Located* features, Tile& tile, const Request& request, Decoded& out) {
  for (size_t i = 0; (i += append_usual(features + i, tile.count - i, request, out)) < tile.count; ++i) {
    const size_t nbytes = out.values.data.size(), strings = out.values.offsets.size();
    const auto append_one = [&] { features[i].size ? append_any(features[i], request, out) : append_missing(request, out); };
    if (!(tile.damaged >> i & 1) && attempt(tile.first + i, tile.damages, append_one)) continue;
    tile.damaged |= 1u << i;
    out.values.data.truncate(nbytes), out.values.offsets.truncate(strings);
    append_blank(request, out);
  }
}

// The padding of a ranking list is a run of empty messages.
void append_padding(size_t count, const Request& request, Decoded& out) {
  Buffer<char>& data = out.values.data;
  const size_t before = data.size();
  append_missing(request, out);
  if (request.kind == kBytes || request.count < 0 || request.missing == kNull) {
    while (--count) append_missing(request, out);
    return;
  }
  const size_t one = data.size() - before;
  char* const first = data.grow((count - 1) * one) - one;
  if (one == 4) {
    const auto value = load<uint32_t>(first);
    for (size_t i = 1; i < count; ++i) std::memcpy(first + 4 * i, &value, 4);
    return;
  }
  for (size_t done = one; done < count * one; done *= 2) std::memcpy(first + done, first, std::min(done, count * one - done));
}

Decoded begin_column(const Request& request, size_t records) {
  Decoded out;
  if (request.count < 0) *out.splits.room(records + 1) = 0, out.splits.grow(1);
  if (request.kind == kBytes) out.values.offsets.room(records);
  // The last tile asks for room for its longest strings, which must not move all before it.
  const size_t last_tile = request.kind == kBytes && records > kTile ? kTile * (Located::kLongest + 1) : 4 * kTile;
  out.values.data.room(records * (request.kind == kFloats ? 4 : 8) + last_tile);
  return out;
}

void check_text(const Request& request, Decoded& out, Damages& damages) {
  const StringsView strings = out.values.view();
  if (!request.text || is_ascii(strings.data)) return;
  for (size_t i = 0, record = 0; i < strings.size; ++i) {
    if (is_utf8(strings[i])) continue;
    while (request.count < 0 && out.splits[record + 1] <= static_cast<int64_t>(i)) ++record;
    const BadFeature error(request.name, "holds bytes that are not UTF-8. Give it the dtype 'binary'.");
    damages.push_back({request.count < 0 ? record : i / request.count, error.what(), true});
    std::fill_n(out.values.data.data() + out.values.offsets[i], strings[i].size(), '?');
  }
}

bool is_one_float(const Request& request) { return request.kind == kFloats && request.count == 1; }

// Whether `FloatEntries` saves more than it costs, as each entry that it lacks is a mispredicted branch.
bool floats_prevail(size_t floats, size_t others) { return floats >= 8 && floats >= 8 * others; }

NameTable table_of(const std::vector<Request>& requests, const std::vector<std::string>& known) {
  StringsBuilder wanted, others;
  for (const Request& request : requests) wanted.push(request.name);
  for (const std::string& name : known) others.push(name);
  return NameTable(wanted.view(), others.view(), !known.empty());
}

}  // namespace

ExampleDecoder::ExampleDecoder(std::vector<Request> requests, const std::vector<std::string>& known)
    : requests_(std::move(requests)), names_(table_of(requests_, known)) {
  std::vector<FloatEntries::Name> floats;
  for (const Request& request : requests_) {
    numbers_.push_back(names_.find(request.name));
    if (is_one_float(request)) floats.push_back({request.name, names_.find(request.name)});
  }
  if (floats_prevail(floats.size(), requests_.size() - floats.size())) floats_ = FloatEntries(floats);
}

// A name that the spec must have, but lacks, is an error unless its feature is empty.
uint32_t ExampleDecoder::number_of(Bytes name, const Located& value, uint64_t field) const {
  if (const uint32_t number = names_.find(name); number != NameTable::kUnknown) return number;
  Sighting seen;
  note_entry(value, field, seen);
  if (seen.most) throw BadFeature(name, "is not in the spec.");
  return names_.wanted();
}

// `found` has a place for each wanted name, and one more that all other names share.
void ExampleDecoder::locate(Bytes record, uint64_t field, const char* limit, Located* found,
                            size_t stride) const {
  const size_t words = names_.words();
  const auto usual = words == 1 ? locate_usual<1> : words == 2 ? locate_usual<2> : locate_usual<4>;
  each_field(record, field, [&](Bytes entries) {
    for (Cursor map(entries); map.take(usual(map.rest(), limit, names_.glancing(), found, stride)), !map.done();) {
      next_entry(map, limit, [&](Bytes name, const Located& value) { found[number_of(name, value, field) * stride] = value; });
    }
  });
}

// Decodes tiles by way of `FloatEntries`. Other entries are located as usual, in `found`, and of
// two for one name the later counts: a cell outranks a location, and a location empties the cell.
class ExampleDecoder::FloatTile {
 public:
  FloatTile(const ExampleDecoder& decoder, std::vector<Located>& found)
      : decoder_(decoder), found_(found), cells_(found.size() + Located::kSlack), located_(found.size() / kTile) {}

  // Returns whether the next tile should be decoded in this way too.
  bool decode(const StringsView& examples, Tile& tile, std::vector<Decoded>& columns) {
    others_ = 0;
    for (size_t i = 0; i < tile.count; ++i) {
      const auto read_one = [&] { read(examples[tile.first + i], examples.limit(), i); };
      tile.damaged |= uint32_t{!attempt(tile.first + i, tile.damages, read_one)} << i;
    }
    for (size_t c = 0; c < columns.size(); ++c) {
      const size_t number = decoder_.numbers_[c];
      const Request& request = decoder_.requests_[c];
      if (located_[number] || !append_cells(&cells_[number * kTile], tile.count, request, columns[c])) {
        append_all(locate_cells(number), tile, request, columns[c]);
      }
    }
    std::fill(cells_.begin(), cells_.end(), 0);
    for (size_t number = 0; number < located_.size(); ++number) {
      if (std::exchange(located_[number], false)) std::fill_n(&found_[number * kTile], kTile, Located{});
    }
    return floats_prevail(kTile * decoder_.floats_.size(), others_);
  }

 private:
  using Cell = FloatEntries::Cell;

  void read(Bytes record, const char* limit, size_t row) {
    each_field(record, 1, [&](Bytes entries) {
      for (Cursor map(entries); map.take(decoder_.floats_.read(map.rest(), &cells_[row], kTile)), !map.done(); ++others_) {
        next_entry(map, limit, [&](Bytes name, const Located& value) {
          const size_t number = decoder_.number_of(name, value, 1), at = number * kTile + row;
          found_[at] = value, cells_[at] = 0, located_[number] = true;
        });
      }
    });
  }

  // False if it leaves them to `append_all`.
  static bool append_cells(const Cell* cells, size_t count, const Request& request, Decoded& out) {
    const bool has_default = request.missing == kDefault;
    if (!is_one_float(request) || (!has_default && std::count(cells, cells + count, 0))) return false;
    const uint32_t blank = has_default ? load<uint32_t>(request.defaults[0].data()) : 0;
    uint32_t values[kTile];
    for (size_t i = 0; i < kTile; ++i) values[i] = static_cast<uint32_t>(cells[i]) ? FloatEntries::bits_of(cells[i]) : blank;
    char* const to = out.values.data.room(sizeof values);
    std::memcpy(to, values, sizeof values);
    prefetch(to, sizeof values + 63);  // The processor cannot follow so many columns.
    out.values.data.grow(count * sizeof blank);
    if (request.missing == kNull) std::fill_n(out.present.grow(count), count, true);
    return true;
  }

  const Located* locate_cells(size_t number) {
    located_[number] = true;
    for (size_t at = number * kTile; at < (number + 1) * kTile; ++at) {
      if (cells_[at]) found_[at] = {reinterpret_cast<const char*>(&cells_[at]), sizeof(Cell)};
    }
    return &found_[number * kTile];
  }

  const ExampleDecoder& decoder_;
  std::vector<Located>& found_;
  std::vector<Cell> cells_;       // In the layout of `found_`.
  std::vector<uint8_t> located_;  // Whether a name has anything in `found_`.
  size_t others_ = 0;             // The entries of this tile that `FloatEntries` did not know.
};

std::vector<Decoded> ExampleDecoder::decode(const StringsView& examples, Damages& damages) const {
  std::vector<Decoded> columns;
  bool may_be_empty = true;
  for (const Request& request : requests_) {
    columns.push_back(begin_column(request, examples.size));
    may_be_empty &= request.count < 0 || request.missing != kRefuse;
  }
  std::vector<Located> found((names_.wanted() + 1) * kTile);
  std::optional<FloatTile> floats;
  if (floats_.size() && examples.size >= kTile) floats.emplace(*this, found);
  for (size_t first = 0, count; first < examples.size; first += count) {
    for (count = 0; may_be_empty && first + count < examples.size && examples[first + count].empty();) ++count;
    if (count >= kTile) {
      for (size_t c = 0; c < columns.size(); ++c) append_padding(count, requests_[c], columns[c]);
      continue;
    }
    Tile tile{first, count = std::min(kTile, examples.size - first), damages};
    if (floats) {
      if (!floats->decode(examples, tile, columns)) floats.reset();
      continue;
    }
    std::fill(found.begin(), found.end(), Located{});
    for (size_t i = 0; i < count; ++i) {
      const auto locate_one = [&] { locate(examples[first + i], 1, examples.limit(), &found[i], kTile); };
      tile.damaged |= uint32_t{!attempt(first + i, damages, locate_one)} << i;
    }
    for (size_t c = 0; c < columns.size(); ++c) append_all(&found[numbers_[c] * kTile], tile, requests_[c], columns[c]);
  }
  for (size_t c = 0; c < columns.size(); ++c) check_text(requests_[c], columns[c], damages);
  return columns;
}

std::vector<Parts> ExampleDecoder::steps(const StringsView& sequence_examples, Damages& damages) const {
  std::vector<Parts> lists(requests_.size());
  std::vector<Located> found(names_.wanted() + 1);
  for (size_t i = 0; i < sequence_examples.size; ++i) {
    std::fill(found.begin(), found.end(), Located{});
    attempt(i, damages, [&] {
      locate(sequence_examples[i], 2, sequence_examples.limit(), found.data(), 1);
      for (size_t c = 0; c < lists.size(); ++c) {
        found[numbers_[c]].each_piece([&](Bytes list) {
          each_field(list, 1, [&](Bytes step) { lists[c].spans.push(step, sequence_examples.data.data()); });
        });
      }
    });
    for (size_t c = 0; c < lists.size(); ++c) lists[c].finish_record(found[numbers_[c]].data != Located::kAbsent);
  }
  return lists;
}

Decoded decode_features(const StringsView& features, const Request& request, Damages& damages) {
  Decoded out = begin_column(request, features.size);
  Located located[kTile];
  for (size_t first = 0; first < features.size; first += kTile) {
    Tile tile{first, std::min(kTile, features.size - first), damages};
    for (size_t i = 0; i < tile.count; ++i) located[i] = Located::of(features[first + i], features.limit());
    append_all(located, tile, request, out);
  }
  check_text(request, out, damages);
  return out;
}

Parts split_fields(const StringsView& messages, uint64_t field, Damages& damages) {
  Parts parts;
  for (size_t i = 0; i < messages.size; ++i) {
    const auto keep = [&](Bytes part) {
      parts.spans.push(part, messages.data.data());
      // Each part leads to the next, so fetch the place where one will start if sizes stay alike.
      const size_t ahead = 8 * (part.size() + 3);
      prefetch(part.data(), ahead - 16), prefetch(part.data(), ahead + 16);
    };
    attempt(i, damages, [&] { each_field(messages[i], field, keep); });
    parts.finish_record(true);
  }
  return parts;
}

}  // namespace fullpass
