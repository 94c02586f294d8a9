// Kernels that look at the other values of the same innermost list.
#include "kernels/random.h"
#include "kernels/registry.h"

namespace fullpass {
namespace {

struct Entry {
  uint64_t key;  // Orders numbers, and strings as far as their first eight bytes do.
  int64_t position;
};

template <class T>
uint64_t key_of(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (kIsFloat<T>) {
    const double wide = value + 0.0;  // -0.0 and 0.0 tie.
    const auto bits = load<uint64_t>(reinterpret_cast<const char*>(&wide));
    return bits & kSign ? ~bits : bits | kSign;
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

uint64_t key_of(Bytes text) {
  uint64_t head = 0;
  text.copy(reinterpret_cast<char*>(&head), sizeof head);
  return __builtin_bswap64(head);
}

// Sorts each list, and calls `visit(out, entries, start, stop)` for each run of equal values in it.
// `out` is the list's part of the result. Ties keep their order, and missing values are the last run.
template <class Values, class Visit>
void sort_lists(Call& call, const Values& values, bool descending, Visit visit) {
  const Column& x = call.arg(0);
  const Level level = x.level(x.depth - 1);
  const size_t lists = x.count(x.depth - 1);
  int64_t* out = call.arena.filled<int64_t>(x.size, 0);
  Entry* entries = call.arena.allocate<Entry>(level.longest(0, lists));
  for (size_t list = 0; list < lists; ++list) {
    const int64_t first = level.start(list), length = level.length(list);
    const auto is_present = [&](int64_t j) { return x.is_valid(first + j) && values[first + j] == values[first + j]; };
    // Negative if `a` comes first, given that their keys are equal.
    const auto compare_rest = [&]([[maybe_unused]] const Entry& a, [[maybe_unused]] const Entry& b) {
      if constexpr (std::is_same_v<Values, StringsView>) {
        const Bytes left = values[first + a.position], right = values[first + b.position];
        return descending ? right.compare(left) : left.compare(right);
      }
      return 0;
    };
    int64_t present = 0;
    for (int64_t j = 0; j < length; ++j) {
      if (is_present(j)) entries[present++] = {key_of(values[first + j]) ^ -uint64_t{descending}, j};
    }
    for (int64_t j = 0, at = present; at < length; ++j) {
      if (!is_present(j)) entries[at++] = {0, j};
    }
    std::sort(entries, entries + present, [&](const Entry& a, const Entry& b) {
      if (a.key != b.key) return a.key < b.key;
      const int order = compare_rest(a, b);
      return order ? order < 0 : a.position < b.position;
    });
    for (int64_t start = 0, stop; start < length; start = stop) {
      stop = start < present ? start + 1 : length;
      while (stop < present && entries[stop].key == entries[start].key && !compare_rest(entries[start], entries[stop])) ++stop;
      visit(out + first, entries, start, stop);
    }
  }
  call.result() = under(call.arena, number_column(Dtype::kInt64, out, x.size), x, x.depth);
}

// The step's number says whether the order is descending.
template <void (*visit)(int64_t*, const Entry*, int64_t, int64_t)>
void by_sorting(Call& call) {
  const Column& x = call.arg(0);
  if (x.dtype == Dtype::kText) return sort_lists(call, x.strings(), call.number(0), visit);
  Numbers::visit(x.dtype, [&](auto zero) { sort_lists(call, x.as<decltype(zero)>(), call.number(0), visit); });
}

void write_order(int64_t* out, const Entry* entries, int64_t start, int64_t stop) {
  for (int64_t i = start; i < stop; ++i) out[i] = entries[i].position;
}

void write_ranks(int64_t* out, const Entry* entries, int64_t start, int64_t stop) {
  for (int64_t i = start; i < stop; ++i) out[entries[i].position] = start + 1;
}

void write_count(int64_t* out, const Entry* entries, int64_t start, int64_t stop) {
  out[entries[start].position] = stop - start;
}

// Each list in an order that only its row's seed, the second argument, decides.
void shuffle_lists(Call& call) {
  const Column& x = call.arg(0);
  const size_t axis = x.depth - 1;
  const Level level = x.level(axis);
  expect(call.arg(1).size == x.rows, "a row has no single seed");
  const uint64_t* seeds = call.arg(1).as<uint64_t>();
  const size_t longest = level.longest(0, x.count(axis));
  Entry* sorted = call.arena.allocate<Entry>(longest);
  size_t* ends = call.arena.allocate<size_t>(longest + 1);
  int64_t* index = call.arena.allocate<int64_t>(x.size);
  for (size_t row = 0; row < x.rows; ++row) {
    const int64_t row_start = x.start(row, x.depth);
    for (size_t list = x.start(row, axis), stop = x.start(row + 1, axis); list < stop; ++list) {
      const int64_t first = level.start(list), length = level.length(list);
      const uint64_t seed = seeds[row];
      sort_random(length, ends, sorted, [=](int64_t j) { return Entry{mix(seed, first + j - row_start), first + j}; });
      for (int64_t j = 0; j < length; ++j) index[first + j] = sorted[j].position;
    }
  }
  call.result() = under(call.arena, take(call.arena, flatten(x, x.depth), index, x.size), x, x.depth);
}

// Runs of tokens, by start and then by length. The numbers are the least and the greatest length.
void ngrams(Call& call) {
  const Column& x = call.arg(0);
  const size_t axis = x.depth - 1;
  const Level level = x.level(axis);
  const int64_t shortest = call.number(0), longest = call.number(1);
  expect(shortest > 0 && longest >= shortest, "n-grams have wrong lengths");
  const Bytes separator = call.text(0);
  const StringsView tokens = x.strings();
  // With a separator after every token, each n-gram is a span of one buffer.
  const int64_t* starts = offsets_from(call.arena, x.size, [&](size_t i) { return tokens[i].size() + separator.size(); });
  char* spaced = call.arena.allocate<char>(starts[x.size]);
  for (size_t i = 0; i < x.size; ++i) {
    std::copy(separator.begin(), separator.end(), std::copy_n(tokens[i].data(), tokens[i].size(), spaced + starts[i]));
  }
  const int64_t* nulls = x.valid ? offsets_from(call.arena, x.size, [&](size_t i) { return !x.valid[i]; }) : nullptr;
  const size_t lists = x.count(axis);
  const int64_t* offsets = offsets_from(call.arena, lists, [&](size_t i) {
    int64_t count = 0;
    for (int64_t n = shortest; n <= std::min(longest, level.length(i)); ++n) count += level.length(i) - n + 1;
    return count;
  });
  const size_t size = offsets[lists];
  int64_t* bounds = call.arena.allocate<int64_t>(2 * size);
  bool* valid = nulls ? call.arena.allocate<bool>(size) : nullptr;
  for (size_t list = 0, at = 0; list < lists; ++list) {
    for (int64_t i = level.start(list), stop = level.start(list + 1); i < stop; ++i) {
      for (int64_t n = shortest; n <= std::min(longest, stop - i); ++n, ++at) {
        bounds[2 * at] = starts[i], bounds[2 * at + 1] = starts[i + n] - separator.size();
        if (valid) valid[at] = nulls[i] == nulls[i + n];
      }
    }
  }
  Column out = text_column({{spaced, static_cast<size_t>(starts[x.size])}, bounds, 2, nullptr, size});
  out.valid = valid;
  call.result() = under(call.arena, nest(call.arena, out, {offsets, 0}, lists), x, axis);
}

}  // namespace

Kernels list_kernels() {
  return {
      {"order", Mode::kWhole, by_sorting<write_order>},
      {"rank", Mode::kWhole, by_sorting<write_ranks>},
      {"occurrences", Mode::kWhole, by_sorting<write_count>},
      {"shuffle_lists", Mode::kWhole, shuffle_lists},
      {"ngrams", Mode::kWhole, ngrams},
  };
}

}  // namespace fullpass
