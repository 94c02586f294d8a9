#include "formats/crc32c.h"

#include "formats/wire.h"

#if defined(__x86_64__)
#include <nmmintrin.h>
#include <wmmintrin.h>
#define FULLPASS_CRC_TARGET __attribute__((target("sse4.2")))
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#ifndef FULLPASS_CRC_TARGET
#define FULLPASS_CRC_TARGET
#endif

namespace fullpass {
namespace {

constexpr auto kTable = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78 : 0);
    table[byte] = crc;
  }
  return table;
}();

uint32_t by_table(uint32_t crc, Bytes bytes) {
  for (char byte : bytes) crc = crc >> 8 ^ kTable[(crc ^ static_cast<uint8_t>(byte)) & 0xFF];
  return crc;
}

#if defined(__x86_64__)
const bool kInHardware = (__builtin_cpu_init(), __builtin_cpu_supports("sse4.2"));
FULLPASS_CRC_TARGET inline uint64_t step(uint64_t crc, const char* word) {
  return _mm_crc32_u64(crc, load<uint64_t>(word));
}
#elif defined(__aarch64__)
#if defined(__linux__)
const bool kInHardware = getauxval(AT_HWCAP) & HWCAP_CRC32;
#else
const bool kInHardware = true;  // Every Arm Mac has it.
#endif
inline uint64_t step(uint64_t crc, const char* word) {
  asm(".arch_extension crc\ncrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(load<uint64_t>(word)));
  return crc;
}
#else
const bool kInHardware = false;
inline uint64_t step(uint64_t crc, const char* word) { return by_table(crc, {word, 8}); }
#endif

using Three = std::array<uint64_t, 3>;

// Long data goes in blocks, of which carry-less multiplication folds the second part while the CRC
// instruction takes the first. The two use different units of the processor, and keep pace.
constexpr size_t kRounds = 64, kStepped = 40 * kRounds, kFolded = 64 * kRounds, kBlock = kStepped + kFolded;

#if defined(__x86_64__)
const bool kFolds = kInHardware && __builtin_cpu_supports("pclmul");

// x^n modulo the polynomial, with its bits reversed as the CRC's are.
constexpr uint32_t power_of_x(size_t n) {
  uint32_t power = 0x80000000;
  while (n--) power = power >> 1 ^ (power & 1 ? 0x82F63B78 : 0);
  return power;
}

#define FULLPASS_FOLD_TARGET __attribute__((target("sse4.2,pclmul")))

// A lane of sixteen bytes, moved `bits` further on and added to the bytes that lie there.
template <size_t bits>
FULLPASS_FOLD_TARGET inline __m128i fold(__m128i lane, const char* next) {
  // A product of reversed numbers comes out 33 bits further on than the power says.
  constexpr uint32_t kLow = power_of_x(bits + 64 - 33), kHigh = power_of_x(bits - 33);
  const __m128i factors = _mm_set_epi64x(kHigh, kLow);
  const __m128i moved = _mm_xor_si128(_mm_clmulepi64_si128(lane, factors, 0), _mm_clmulepi64_si128(lane, factors, 0x11));
  return _mm_xor_si128(moved, _mm_loadu_si128(reinterpret_cast<const __m128i*>(next)));
}

FULLPASS_FOLD_TARGET uint64_t fold_block(uint64_t crc, const char* block) {
  constexpr uint32_t kPastFolded = power_of_x(8 * kFolded - 33);
  __m128i lanes[4] = {};
  for (size_t round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < 4; ++i) lanes[i] = fold<512>(lanes[i], block + kStepped + 64 * round + 16 * i);
    for (size_t i = 0; i < 5; ++i) crc = step(crc, block + 40 * round + 8 * i);
    prefetch(block, kBlock + 104 * round), prefetch(block, kBlock + 104 * round + 52);
  }
  uint64_t folded = 0;
  for (size_t i = 0; i < 8; ++i) folded = step(folded, reinterpret_cast<const char*>(lanes) + 8 * i);
  const __m128i moved = _mm_clmulepi64_si128(_mm_cvtsi64_si128(static_cast<int64_t>(crc)), _mm_set_epi64x(0, kPastFolded), 0);
  return folded ^ _mm_crc32_u64(0, static_cast<uint64_t>(_mm_cvtsi128_si64(moved)));
}

// The first `size` bytes of three parts, a positive multiple of sixteen. The CRC instruction takes only
// one of them, as some processors start it just once in three cycles.
FULLPASS_FOLD_TARGET Three fold_three(const std::array<Bytes, 3>& parts, size_t size, size_t ahead) {
  const char *const a = parts[0].data(), *const b = parts[1].data(), *const c = parts[2].data();
  const __m128i zero = _mm_setzero_si128(), start = _mm_cvtsi32_si128(-1);
  __m128i second = _mm_xor_si128(fold<128>(zero, b), start), third = _mm_xor_si128(fold<128>(zero, c), start);
  uint64_t first = step(step(0xFFFFFFFF, a), a + 8);
  for (size_t at = 16; at < size; at += 16) {
    prefetch(a, ahead + 3 * at);
    first = step(step(first, a + at), a + at + 8);
    second = fold<128>(second, b + at), third = fold<128>(third, c + at);
  }
  const __m128i lanes[] = {second, third};
  const auto* folded = reinterpret_cast<const char*>(lanes);
  return {first, step(step(0, folded), folded + 8), step(step(0, folded + 16), folded + 24)};
}
#else
constexpr bool kFolds = false;
inline Three fold_three(const std::array<Bytes, 3>&, size_t, size_t) { return {}; }
inline uint64_t fold_block(uint64_t crc, const char*) { return crc; }
#endif

FULLPASS_CRC_TARGET uint32_t by_instruction(uint64_t crc, Bytes bytes) {
  for (; bytes.size() >= kBlock && kFolds; bytes.remove_prefix(kBlock)) crc = fold_block(crc, bytes.data());
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) crc = step(crc, bytes.data());
  return by_table(static_cast<uint32_t>(crc), bytes);
}

FULLPASS_CRC_TARGET std::array<uint32_t, 3> three_by_instruction(const std::array<Bytes, 3>& parts) {
  const size_t shortest = std::min({parts[0].size(), parts[1].size(), parts[2].size()});
  const size_t shared = kFolds && shortest >= 4 * kBlock ? 0 : shortest & ~size_t{15};
  // The next three parts mostly follow these, and the processor foresees nothing in parts so short.
  const size_t ahead = 2 * (parts[0].size() + parts[1].size() + parts[2].size());
  auto [a, b, c] = kFolds && shared ? fold_three(parts, shared, ahead) : Three{0xFFFFFFFF, 0xFFFFFFFF, 0xFFFFFFFF};
  for (size_t at = 0; !kFolds && at < shared; at += 8) {
    prefetch(parts[0].data(), ahead + 3 * at);
    a = step(a, parts[0].data() + at);
    b = step(b, parts[1].data() + at);
    c = step(c, parts[2].data() + at);
  }
  return {~by_instruction(a, parts[0].substr(shared)), ~by_instruction(b, parts[1].substr(shared)),
          ~by_instruction(c, parts[2].substr(shared))};
}

}  // namespace

uint32_t crc32c_portable(Bytes bytes, uint32_t so_far) { return ~by_table(~so_far, bytes); }

uint32_t crc32c(Bytes bytes, uint32_t so_far) {
  return kInHardware ? ~by_instruction(~so_far, bytes) : crc32c_portable(bytes, so_far);
}

std::array<uint32_t, 3> crc32c(const std::array<Bytes, 3>& parts) {
  if (kInHardware) return three_by_instruction(parts);
  return {crc32c(parts[0]), crc32c(parts[1]), crc32c(parts[2])};
}

}  // namespace fullpass
