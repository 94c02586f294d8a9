// The large buffers that files are read and inflated into.
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "formats/inflate.h"
#include "python/arrays.h"

namespace fullpass {
namespace {

// An ordinary store first fetches what it overwrites. That is wasted on a buffer larger than the cache.
void copy_past_cache(nb::handle target, nb::handle source) {
  const Borrowed room(target, 1), given(source, 1);
  const size_t size = given.size();
  if (room.size() < size) throw nb::value_error("the buffer is too small");
  char* const to = const_cast<char*>(room.as<char>());
  const char* const from = given.as<char>();
  unlocked(size / 64, [&] {
    size_t at = std::min<size_t>(size, -reinterpret_cast<uintptr_t>(to) % 16);
    std::copy_n(from, at, to);
#ifdef __SSE2__
    for (; at + 16 <= size; at += 16) _mm_stream_si128(reinterpret_cast<__m128i*>(to + at), load<__m128i>(from + at));
    _mm_sfence();
#endif
    std::copy(from + at, from + size, to + at);
  });
}

nb::tuple inflate(nb::pointer_and_handle<Inflater> inflater, nb::handle data) {
  const Borrowed input(data, 1);
  const auto [consumed, output, ended] = unlocked(4 * input.size(), [&] { return inflater.p->inflate(input.bytes()); });
  const auto size = static_cast<npy_intp>(output.size());
  const nb::object view = checked(PyArray_SimpleNewFromData(1, &size, NPY_UINT8, const_cast<char*>(output.data())));
  PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(view.ptr()), inflater.h.inc_ref().ptr());
  return nb::make_tuple(consumed, view, ended);
}

}  // namespace

void bind_buffers(nb::module_& module) {
  module.def("empty_bytes", [](size_t size) {
    Buffer<char> bytes(size);
    return to_numpy(bytes);
  });
  module.def("copy_past_cache", &copy_past_cache);
  nb::class_<Inflater>(module, "Inflater").def(nb::init<>()).def("inflate", &inflate);
}

}  // namespace fullpass
