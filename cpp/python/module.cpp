// The extension module. src/fullpass/_native.pyi documents its functions.
#define FULLPASS_IMPORTS_NUMPY
#include "python/arrays.h"

// Gives free pages back to the kernel. glibc keeps those of each thread's arena for that thread.
static void trim_memory() {
  fullpass::recycler::Spares::shared().clear();
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

NB_MODULE(_native, module) {
  using namespace fullpass;
  if (PyArray_ImportNumPyAPI()) throw nb::python_error();
  nb::set_leak_warnings(false);  // Objects that are alive at exit are the user's business.
  nb::exception<Corrupt>(module, "Corrupt", PyExc_ValueError);
  module.def("trim_memory", &trim_memory, nb::call_guard<nb::gil_scoped_release>());
  bind_accumulators(module);
  bind_buffers(module);
  bind_elements(module);
  bind_graphs(module);
  bind_history(module);
  bind_moves(module);
  bind_parquet(module);
  bind_plans(module);
  bind_random(module);
  bind_records(module);
  bind_rows(module);
  bind_strings(module);
  bind_writing(module);
}
