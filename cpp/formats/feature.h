// Reading the map of an Example, and a Feature in it, in any encoding that protobuf allows.
#pragma once

#include "formats/example.h"
#include "formats/wire.h"

namespace fullpass {

// Where a feature's value is. Most are short, and may be read in whole words past their end.
struct Located {
  static constexpr size_t kLongest = 127, kSlack = 32;
  static constexpr uint64_t kCareful = uint64_t{1} << 62;  // Read nothing past its end.
  // The map entry repeats its value field, and protobuf merges them: these are the entry's bytes.
  static constexpr uint64_t kRepeated = uint64_t{1} << 63;
  static constexpr char kAbsent[kSlack] = {};

  const char* data = kAbsent;
  uint64_t size = 0;  // With the flags above.

  static Located of(Bytes value, const char* limit) {
    const bool roomy = static_cast<size_t>(limit - value.data()) >= value.size() + kSlack;
    return {value.data(), value.size() | (roomy ? 0 : kCareful)};
  }
  template <class Visit>
  void each_piece(Visit&& visit) const {
    const Bytes bytes(data, size & (kCareful - 1));
    size & kRepeated ? each_field(bytes, 2, visit) : visit(bytes);
  }
};

// Reads the next field of a map, and visits it if it is an entry.
template <class Visit>
void next_entry(Cursor& map, const char* limit, Visit&& visit) {
  const uint64_t found = map.varint();
  if (found != tag(1)) return map.skip(found);
  const Bytes entry = map.delimited();
  Bytes key = entry.substr(0, 0), value = key;
  int values = 0;
  for (Cursor cursor(entry); !cursor.done();) {
    const uint64_t field = cursor.varint();
    if (field == tag(1)) {
      key = cursor.delimited();
    } else if (field == tag(2)) {
      value = cursor.delimited(), ++values;
    } else {
      cursor.skip(field);
    }
  }
  visit(key, values > 1 ? Located{entry.data(), entry.size() | Located::kRepeated} : Located::of(value, limit));
}

template <class Visit>
void each_list(const Located& feature, Visit&& visit) {
  feature.each_piece([&](Bytes piece) {
    for (Cursor cursor(piece); !cursor.done();) {
      const uint64_t found = cursor.varint();
      if (found == tag(kBytes) || found == tag(kFloats) || found == tag(kInts)) {
        visit(static_cast<Kind>(found >> 3), cursor.delimited());
      } else {
        cursor.skip(found);
      }
    }
  });
}

// Calls `visit` with the raw bytes of each run of values in a list, and how many they are.
template <class Visit>
void each_run(Kind kind, Bytes list, Visit&& visit) {
  const auto integer = [&](Cursor& from) {
    const uint64_t value = from.varint();
    visit(Bytes(reinterpret_cast<const char*>(&value), sizeof value), 1);
  };
  for (Cursor cursor(list); !cursor.done();) {
    const uint64_t found = cursor.varint();
    if (found == tag(1) && kind == kBytes) {
      visit(cursor.delimited(), 1);
    } else if (found == tag(1) && kind == kFloats) {
      const Bytes packed = cursor.delimited();
      if (packed.size() % 4) Cursor::malformed("a float list ends inside a value");
      visit(packed, packed.size() / 4);
    } else if (found == tag(1)) {
      for (Cursor packed(cursor.delimited()); !packed.done();) integer(packed);
    } else if (found == tag(1, kFixed32) && kind == kFloats) {
      visit(cursor.take(4), 1);
    } else if (found == tag(1, kVarint) && kind == kInts) {
      integer(cursor);
    } else {
      cursor.skip(found);
    }
  }
}

// Visits a Feature's values and returns its kind. A list of another kind replaces those before it.
template <class Visit>
Kind each_value(const Located& feature, Visit&& visit) {
  Kind last = kNoKind;
  size_t lists = 0, replaced = 0;
  each_list(feature, [&](Kind kind, Bytes) {
    if (std::exchange(last, kind) != kind) replaced = lists;
    ++lists;
  });
  lists = 0;
  each_list(feature, [&](Kind kind, Bytes list) {
    if (lists++ >= replaced) each_run(kind, list, [&](Bytes run, size_t n) { visit(kind, run, n); });
  });
  return last;
}

inline void note(const Located& feature, Sighting& seen) {
  int64_t count = 0;
  const Kind kind = each_value(feature, [&](Kind found, Bytes run, size_t n) {
    count += static_cast<int64_t>(n);
    seen.text = seen.text && (found != kBytes || is_utf8(run));
  });
  if (kind != kNoKind) seen.kinds |= 1u << kind;
  seen.most = std::max(seen.most, count);
}

inline void note_entry(const Located& value, uint64_t field, Sighting& seen) {
  if (field == 1) return note(value, seen);
  value.each_piece([&](Bytes list) { each_field(list, 1, [&](Bytes step) { note({step.data(), step.size()}, seen); }); });
}

}  // namespace fullpass
