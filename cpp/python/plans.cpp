#include "python/plans.h"

namespace fullpass {
namespace {

constexpr int kHostFailed = -2;  // As a cause.

// Unsigned numbers keep their bits.
template <class T>
std::vector<T> integers_of(nb::handle items) {
  std::vector<T> out;
  for (nb::handle item : items) {
    out.push_back(static_cast<T>(PyLong_AsUnsignedLongLongMask(item.ptr())));
    if (PyErr_Occurred()) throw nb::python_error();
  }
  return out;
}

nb::tuple run_plan(const PythonPlan& plan, const nb::list& columns, nb::handle constant, size_t rows, int mode, double budget) {
  PythonRun run(plan, rows, static_cast<OnFailure>(mode), budget);
  expect(columns.size() == plan.plan.inputs.size(), "an input is missing");
  std::vector<Column> inputs;
  size_t size = rows;
  for (nb::handle column : columns) {
    const Column& x = inputs.emplace_back(run.arrays.borrow(column));
    size = std::max(size, x.size + x.nbytes / 16);
  }
  for (const size_t i : integers_of<size_t>(constant)) inputs.at(i).constant = true;
  for (size_t i = 0; i < inputs.size(); ++i) run->set_input(i, inputs[i]);
  nb::object outputs = nb::none(), kept = nb::none();
  const auto evaluate = [&] {
    for (const Column& x : inputs) {
      const Column spelled = x.codes && x.entries < 2 * x.size ? dictionary_of(x) : x;  // The quicker to measure.
      const size_t nbytes = x.dtype == Dtype::kText && run.arena.has_budget() ? std::min(x.nbytes, total_bytes(spelled.strings())) : 0;
      run.arena.add_budget(4.0 * static_cast<double>(8 * x.size + nbytes));
    }
    return run->evaluate();
  };
  if (unlocked(size * plan.plan.steps.size() / 4, evaluate)) {
    nb::list list;
    for (size_t i = 0; i < plan.output_layouts.size(); ++i) list.append(run.output(i));
    outputs = list;
  }
  if (run->failure()) {
    Buffer<int64_t> positions;
    positions.append(run->kept().data(), run->kept().size());
    kept = to_numpy(positions);
  }
  return nb::make_tuple(outputs, kept, run.failure());
}

}  // namespace

PythonPlan::PythonPlan(const nb::list& layouts, const nb::list& inputs, const nb::list& outputs, const nb::list& constants,
                       const nb::list& steps) {
  for (nb::handle layout : layouts) {
    plan.types.push_back({static_cast<Dtype>(nb::cast<int>(layout[2])), integers_of<int64_t>(layout[3])});
  }
  plan.inputs = integers_of<uint32_t>(inputs);
  for (nb::handle output : outputs) {
    plan.outputs.push_back(nb::cast<uint32_t>(output[0]));
    output_layouts.push_back(Layout::of(output[1]));
  }
  for (nb::handle constant : constants) {
    plan.constants.emplace_back(nb::cast<uint32_t>(constant[0]), constants_.borrow(constant[1])).second.constant = true;
  }
  constants_.index();
  plan.steps.reserve(steps.size());  // Callbacks are found by their step's address.
  for (nb::handle given : steps) {
    Step& step = plan.steps.emplace_back(Step{&find_kernel(nb::cast<nb::str>(given[0]).c_str()), integers_of<uint32_t>(given[1]),
                                              nb::cast<uint32_t>(given[2]), nb::cast<uint32_t>(given[3]),
                                              integers_of<int64_t>(given[4]), {}});
    for (nb::handle text : nb::object(given[5])) step.texts.emplace_back(Borrowed(text, 1).bytes());
    if (!calls_host(*step.kernel)) continue;
    Callback& callback = callbacks_[&step] = {given[6][0], {}};
    for (nb::handle layout : nb::object(given[6][1])) callback.args.push_back(Layout::of(layout));
  }
  plan.finish();
}

Column PythonRun::run(Call& call) {
  const nb::gil_scoped_acquire locked;
  const PythonPlan::Callback& callback = plan_.callbacks_.at(&call.step);
  const bool flat = call.step.kernel->mode != Mode::kWhole;
  nb::list args;
  for (size_t a = 0; a < call.arg_count(); ++a) {
    args.append(arrays.to_python(flatten(call.arg(a), flat ? call.arg(a).depth : 0), callback.args[a]));
  }
  const nb::object answer = callback.function(args, mode_ == OnFailure::kSkip);
  for (const auto& [row, error] : nb::cast<nb::dict>(answer[1])) {
    call.fail(call.arg(0), 0, nb::cast<size_t>(row), {kHostFailed, static_cast<int64_t>(errors_.size())});
    errors_.push_back(nb::borrow(error));
  }
  return arrays.borrow(answer[0]);
}

nb::object PythonRun::failure() const {
  const std::optional<Failure>& failure = run_.failure();
  if (!failure) return nb::none();
  return nb::make_tuple(failure->step, failure->row, failure->entry, failure->cause, failure->a, failure->b,
                        nb::bytes(failure->text.data(), failure->text.size()),
                        failure->cause == kHostFailed ? errors_[failure->a] : nb::none());
}

void bind_plans(nb::module_& module) {
  const nb::object over_budget = checked(PyErr_NewException("fullpass._native.OverBudget", nullptr, nullptr));
  module.attr("OverBudget") = over_budget;
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const OverBudget& over) {
          PyErr_SetObject(static_cast<PyObject*>(type), nb::float_(over.wanted).ptr());
        }
      },
      over_budget.ptr());
  nb::class_<PythonPlan>(module, "Plan")
      .def(nb::init<const nb::list&, const nb::list&, const nb::list&, const nb::list&, const nb::list&>())
      .def("run", &run_plan);
}

}  // namespace fullpass
