// DEFLATE: any bytes must inflate alike whole and a few at a time, which takes no shortcuts.
#include "formats/inflate.h"

#include <optional>

#include "check.h"

namespace fullpass {
namespace {

std::optional<std::string> inflate(Bytes input, size_t step) {
  Inflater inflater;
  std::string whole;
  try {
    for (size_t given = step;;) {
      const auto [consumed, output, ended] = inflater.inflate(Exact(input.substr(0, given)));
      assert(consumed <= std::min(given, input.size()));
      const bool needs_more = !consumed && output.empty();
      if (whole += output; ended || (needs_more && given >= input.size())) return whole;
      input.remove_prefix(consumed);
      given = needs_more ? given + step : step;
    }
  } catch (const Corrupt&) {
    return {};
  }
}

}  // namespace

void fuzz(Bytes input) { assert(inflate(input, input.size()) == inflate(input, 13)); }

}  // namespace fullpass
