// What features some records hold, from which Python infers a spec.
#include "formats/feature.h"

namespace fullpass {

std::map<std::string, Sighting> survey(const StringsView& records, uint64_t field) {
  std::map<std::string, Sighting> seen;
  for (size_t i = 0; i < records.size; ++i) {
    each_field(records[i], field, [&](Bytes entries) {
      for (Cursor map(entries); !map.done();) {
        next_entry(map, records.limit(), [&](Bytes name, const Located& value) {
          if (!is_utf8(name)) Cursor::malformed("a feature's name is not UTF-8");
          note_entry(value, field, seen[std::string(name)]);
        });
      }
    });
  }
  return seen;
}

}  // namespace fullpass
