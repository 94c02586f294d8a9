// DEFLATE (RFC 1951), the compression within gzip and zlib files.
//
// Compressed records change between literals and matches at random. The usual libraries branch on
// which comes next, and lose most of their time to wrong guesses. Here both are the same copy.
#pragma once

#include <memory>

#include "runtime/bytes.h"

namespace fullpass {

class Inflater {
 public:
  struct Piece {
    size_t consumed;  // The next call's input starts so many bytes further on.
    Bytes output;     // The next call overwrites it.
    bool ended;       // If so, the next call starts a new stream.
  };

  Inflater();
  ~Inflater();
  // Up to about 512 KiB. If nothing is consumed or output, more input is needed. Throws Corrupt.
  Piece inflate(Bytes input);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fullpass
