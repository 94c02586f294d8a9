// Python's view of the seeded permutations.
#include "kernels/random.h"

#include "python/arrays.h"

namespace fullpass {

void bind_random(nb::module_& module) {
  module.def("permute_runs", [](uint64_t seed, size_t size, size_t runs, uint64_t first_run) {
    Buffer<int64_t> order = unlocked(size * runs, [&] { return permute_runs(seed, size, runs, first_run); });
    return to_numpy(order);
  });
}

}  // namespace fullpass
