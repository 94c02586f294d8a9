#include "kernels/accumulators.h"

namespace fullpass {
namespace {

// How often each number below `limit` occurs.
Buffer<int64_t> count_numbers(const int64_t* numbers, size_t size, size_t limit) {
  Buffer<int64_t> counts(limit);
  int64_t* const to = counts.data();
  std::fill_n(to, limit, 0);
  const auto count = [&](int64_t number) {
    if (static_cast<uint64_t>(number) >= limit) throw std::out_of_range("no such token");
    ++to[number];
  };
  size_t i = 0;
  for (; i + 4 <= size; i += 4) {  // Loaded first, as a load waits for the places of earlier stores.
    const int64_t a = numbers[i], b = numbers[i + 1], c = numbers[i + 2], d = numbers[i + 3];
    count(a), count(b), count(c), count(d);
  }
  for (; i < size; ++i) count(numbers[i]);
  return counts;
}

}  // namespace

BlockCounts count_tokens(StringsView tokens, size_t dictionary_size, const bool* valid) {
  const bool repeats = tokens.codes && dictionary_size < tokens.size;
  Buffer<int64_t> present;
  if (valid) {
    int64_t* const to = present.room(tokens.size);
    size_t count = 0;
    for (size_t i = 0; i < tokens.size; ++i) {
      to[count] = tokens.codes ? tokens.codes[i] : static_cast<int64_t>(i);
      count += valid[i];
    }
    tokens.codes = to, tokens.size = count;
  }
  BlockCounts out;
  if (repeats) {
    const Buffer<int64_t> counts = count_numbers(tokens.codes, tokens.size, dictionary_size);
    int64_t* const entries = out.entries.room(dictionary_size);
    double* const totals = out.counts.room(dictionary_size);
    size_t used = 0;
    for (size_t entry = 0; entry < dictionary_size; ++entry) {
      entries[used] = static_cast<int64_t>(entry), totals[used] = static_cast<double>(counts[entry]);
      used += counts[entry] != 0;
    }
    out.entries.grow(used), out.counts.grow(used);
    return out;
  }
  TokenTable table(std::min<size_t>(tokens.size, 1 << 16) / 4);
  const Buffer<int64_t> ids(tokens.size);
  table.insert(tokens, ids.data());
  const Buffer<int64_t> counts = count_numbers(ids.data(), ids.size(), table.size());
  std::copy_n(counts.data(), counts.size(), out.counts.grow(counts.size()));
  out.distinct = std::move(table).release_tokens();
  return out;
}

void TokenCounts::add(const StringsView& tokens, const int64_t* groups, const double* weights, size_t size) {
  const Buffer<int64_t> ids(tokens.size);
  table.insert(tokens, ids.data());
  const size_t fresh = table.size() - totals.size();
  std::fill_n(totals.grow(fresh), fresh, 0.0);
  for (size_t i = 0; i < size; ++i) {
    if (static_cast<uint64_t>(groups[i]) >= ids.size()) throw std::out_of_range("no such token");
    totals[ids[groups[i]]] += weights[i];
  }
}

}  // namespace fullpass
