// Kernels that give ids: by hashing, or from a constant table of tokens or of boundaries.
#include <charconv>

#include "kernels/modulus.h"
#include "kernels/registry.h"
#include "kernels/simd.h"
#include "kernels/token_table.h"

namespace fullpass {
namespace {

// A table holds a number as its eight bytes.
StringsView keys_of(Arena& arena, const Column& x) {
  if (x.dtype == Dtype::kText) return x.strings();
  const Bytes data(reinterpret_cast<const char*>(x.as<uint64_t>()), 8 * x.size);
  return {data, offsets_of(arena, {nullptr, 8}, x.size), 1, nullptr, x.size};
}

// TensorFlow hashes an integer's decimal text.
uint64_t hash_key(Bytes key, Dtype dtype) {
  if (dtype == Dtype::kText) return fingerprint64(key);
  char digits[20];
  const char* end = dtype == Dtype::kUint64 ? std::to_chars(digits, digits + 20, load<uint64_t>(key.data())).ptr
                                            : std::to_chars(digits, digits + 20, load<int64_t>(key.data())).ptr;
  return fingerprint64({digits, static_cast<size_t>(end - digits)});
}

// Each value's position among the keys. After the id of a null, the numbers are that of an unknown
// value, that of the first bucket, and how many buckets there are. Later keys follow the buckets.
void lookup(Call& call) {
  const Column& x = call.operand();
  const TokenTable* table = call.arg(1).table;
  expect(table, "keys have no table");
  const int64_t unknown = call.number(1), first_bucket = call.number(2);
  const uint64_t buckets = call.number(3);
  const StringsView keys = keys_of(call.arena, x);
  int64_t* ids = call.output<int64_t>();
  keys.size == 1 ? void(*ids = table->find(keys[0], keys.limit())) : table->find(keys, ids);
  const int64_t fallback = buckets ? first_bucket : unknown;
  const auto id_at = [=](int64_t position) FULLPASS_INLINE {
    return position < 0 ? fallback : static_cast<int64_t>(position + (position < first_bucket ? 0 : buckets));
  };
  if (buckets <= 1 && keys.size > 1) {
    return simd::run([=, size = keys.size]() FULLPASS_INLINE {
      for (size_t i = 0; i < size; ++i) ids[i] = id_at(ids[i]);
    });
  }
  for (size_t i = 0; i < keys.size; ++i) {
    ids[i] = buckets > 1 && ids[i] < 0 ? first_bucket + hash_key(keys[i], x.dtype) % buckets : id_at(ids[i]);
  }
}

// After the id of a null, the numbers are how many buckets there are, and for SipHash its key.
void hash(Call& call) {
  const StringsView strings = call.operand().strings();
  int64_t* ids = call.output<int64_t>();
  auto* hashes = reinterpret_cast<uint64_t*>(ids);
  if (call.step.numbers.size() == 2) {
    fingerprint64(strings, hashes);
  } else {
    for (size_t i = 0; i < strings.size; ++i) hashes[i] = siphash24(strings[i], call.number(2), call.number(3));
  }
  const Modulus modulus(call.number(1));
  for (size_t i = 0; i < strings.size; ++i) ids[i] = modulus(hashes[i]);
}

// TensorFlow's FingerprintCat64 over all operands. The numbers are its key, and how many buckets there are.
void mix_hashes(Call& call) {
  constexpr uint64_t kFactor = 0xC6A4A7935BD1E995;
  const auto fold = [](uint64_t x) { return x ^ x >> 47; };
  const size_t size = call.size;
  auto* __restrict out = reinterpret_cast<uint64_t*>(call.output<int64_t>());
  std::fill_n(out, size, call.number(0));
  for (size_t a = 0; a < call.arg_count(); ++a) {
    const uint64_t* hashes = call.arg(a).as<uint64_t>();
    for (size_t i = 0, step = call.step_of(call.arg(a)); i < size; ++i) {
      out[i] = fold(fold((out[i] ^ kFactor ^ fold(hashes[i * step] * kFactor) * kFactor) * kFactor) * kFactor);
    }
  }
  const Modulus modulus(call.number(1));
  for (size_t i = 0; i < size; ++i) out[i] = modulus(out[i]);
}

// For each of n values, how many of the sorted boundaries are not above it; all of them for NaN. It
// has no branch on a value, and the searches advance together, as each step waits for the one before.
template <size_t n, class T>
void count_not_above(const T* boundaries, size_t size, const T* x, int64_t* out) {
  size_t low[n] = {};
  for (; size > 1; size -= size / 2) {
    for (size_t i = 0; i < n; ++i) low[i] += (size / 2) & (size_t{0} - !(x[i] < boundaries[low[i] + size / 2]));
  }
  for (size_t i = 0; i < n; ++i) out[i] = size ? static_cast<int64_t>(low[i] + !(x[i] < boundaries[low[i]])) : 0;
}

// The table's innermost lists of boundaries take turns, or a second argument says which one holds
// for each value. There, a negative number gives -1.
void search(Call& call) {
  const Column &x = call.arg(0), &table = call.arg(call.arg_count() - 1);
  const size_t size = call.size, height = table.count(table.depth - 1), width = height ? table.size / height : 0;
  const int64_t* rows = call.arg_count() > 2 ? call.arg(1).as<int64_t>() : nullptr;
  const size_t x_step = call.step_of(x), row_step = rows && call.step_of(call.arg(1));
  int64_t* out = call.output<int64_t>();
  Numbers::visit(x.dtype, [&](auto zero) {
    using T = decltype(zero);
    const T *values = x.as<T>(), *boundaries = table.as<T>();
    if (!rows && height <= 1 && (is_float(x.dtype) || !x.valid)) {
      size_t i = 0;
      for (; i + 8 <= size; i += 8) count_not_above<8>(boundaries, width, values + i, out + i);
      for (; i < size; ++i) count_not_above<1>(boundaries, width, values + i, out + i);
      return;
    }
    for (size_t i = 0; i < size; ++i) {
      const int64_t row = rows ? rows[i * row_step] : height > 1 ? i % height : 0;
      expect(row <= 0 || size_t(row) < height, "there is no such row of boundaries");
      int64_t found;
      count_not_above<1>(boundaries + std::max<int64_t>(row, 0) * width, width, values + i * x_step, &found);
      out[i] = row < 0 ? -1 : x.is_valid(i * x_step) ? found : width;
    }
  });
}

}  // namespace

Kernels lookup_kernels() {
  return {
      {"lookup", Mode::kFillsNulls, lookup, 1},
      {"hash", Mode::kFillsNulls, hash},
      {"mix_hashes", Mode::kElementwise, mix_hashes},
      {"search", Mode::kReadsNulls, search, 1},
  };
}

}  // namespace fullpass
