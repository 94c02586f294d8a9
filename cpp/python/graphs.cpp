// Walking a traced graph, which planning does a dozen times, over ten nodes for each feature.
#include <vector>

#include "python/arrays.h"

namespace fullpass {
namespace {

nb::list walk(nb::handle roots, nb::handle into) {
  struct Visit {
    nb::object node;
    nb::tuple args;
    size_t next = 0;
  };
  const nb::object args_name = checked(PyUnicode_InternFromString("args"));
  nb::set seen;
  nb::list order;
  std::vector<Visit> path;  // Not recursion, as a graph may be very deep.
  path.push_back({nb::none(), nb::tuple(roots)});
  while (true) {
    Visit& last = path.back();
    if (last.next == last.args.size()) {
      if (path.size() == 1) return order;
      order.append(last.node);
      path.pop_back();
    } else if (nb::object node = last.args[last.next++]; !seen.contains(node)) {
      seen.add(node);
      nb::tuple args(nb::getattr(node, args_name));
      const bool enters = args.size() && (into.is_none() || nb::bool_(into(node)));
      path.push_back({std::move(node), enters ? std::move(args) : nb::tuple()});
    }
  }
}

}  // namespace

void bind_graphs(nb::module_& module) { module.def("walk", &walk, nb::arg(), nb::arg().none()); }

}  // namespace fullpass
