#pragma once

#include <glia/dist/communicator.hpp>
#include <glia/nn/module.hpp>

#pragma GCC visibility push(default)

namespace glia::dist {

/// While it lives, this thread's batches are shares of one that is spread over the ranks:
///
/// - `train` deals out each batch;
/// - losses, batch norm and the default generator give what one process would on the whole batch;
/// - so does a derivative of a loss or by a parameter. It throws if the result holds a plain `sum`
///   of samples, or a reduction over them within a loss.
///
/// So every rank must make those calls, in one order, even if its share is empty.
class DataParallel {
 public:
  /// Gives every rank the root's weights. All throw if their models differ otherwise.
  DataParallel(const nn::Module& model, const Communicator& ranks);
  ~DataParallel();
  DataParallel(const DataParallel&) = delete;
  DataParallel& operator=(const DataParallel&) = delete;

 private:
  std::shared_ptr<ir::Transport> outer_;
};

/// Suspends `DataParallel` while it lives, for work that one rank does by itself.
class Alone {
 public:
  Alone();
  ~Alone();
  Alone(const Alone&) = delete;
  Alone& operator=(const Alone&) = delete;

 private:
  std::shared_ptr<ir::Transport> outer_;
};

}  // namespace glia::dist

#pragma GCC visibility pop
