#pragma once

#include "core/private_api.hpp"
#include "core/transport.hpp"
#include "ir/primitive.hpp"

#include <memory>

// Operations that all ranks of a transport perform together. Their gradients are those of the sum
// of all ranks' results.
namespace glia::ir {

using Ranks = std::shared_ptr<Transport>;

/// The attributes of `collective`, whose input is row-major.
struct Collective {
  enum class Kind : std::uint8_t { reduce, gather, shift };

  Ranks ranks;
  Kind kind = Kind::reduce;
  Fold fold = Fold::sum;
  /// For `gather`: each rank's size along the first axis.
  Shape rows = {};
  /// For `shift`; -1 is nobody.
  int to = -1;
  int from = -1;
  /// Whether it is differentiated even if this rank's input depends on no target. Another's may.
  bool is_always_live = false;

  bool gives_zeros() const { return kind == Kind::shift && from < 0; }
  /// Two are never the same, or ranks whose inputs happen to be would fall out of step.
  friend bool operator==(const Collective& /*a*/, const Collective& /*b*/) { return false; }
};

/// The tag that `shift` uses.
constexpr int shift_tag = Transport::largest_tag;

Tensor all_reduce(const Ranks& ranks, const Tensor& x, Fold fold = Fold::sum);
Tensor all_gather(const Ranks& ranks, const Tensor& x, const Shape& rows);
/// Sends `x`, and gives what arrives, or zeros.
Tensor shift(const Ranks& ranks, const Tensor& x, int to, int from);

/// A `collective` under way on its transport.
class GLIA_PRIVATE_API Exchange {
 public:
  /// Leaves `result` alone if nothing arrives.
  Exchange(const Operation& operation, const std::byte* own, std::byte* result);
  void wait() const;

 private:
  static constexpr Transport::Ticket none = -1;

  Transport* ranks_;
  std::array<Transport::Ticket, 2> tickets_{none, none};
};

/// The dtype in which transports reduce such elements.
DType reduced_dtype(DType dtype, Fold fold);

}  // namespace glia::ir
