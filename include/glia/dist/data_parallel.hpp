#pragma once

#include <glia/dist/communicator.hpp>
#include <glia/nn/module.hpp>

#pragma GCC visibility push(default)

namespace glia::dist {

/// While it lives, this thread's batches are shares of one that is spread over the ranks:
///
/// - `train` deals out each batch;
/// - losses, batch norm and dropout give what one process would on the whole batch;
/// - `grad` averages the parameters' gradients over the ranks.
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
