#pragma once

#include <string>
#include <string_view>

namespace glia {

/// Makes one run the only writer of a file or a folder, by a lock on a file of its own. That lock
/// may not reach other machines, and goes with its folder if that is removed. So the file also gets
/// the run's stamp, which the run looks at before each write.
class Claim {
 public:
  /// Throws if another run holds the lock. Errors name `guarded`, and end with `way_out`.
  Claim(std::string lock_path, std::string guarded, std::string_view way_out);
  ~Claim();
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  bool is_held() const;
  /// Comes before each write. Throws unless the claim is still held.
  void renew();

 private:
  std::string path_, guarded_;
  int descriptor_;
  /// What the file should hold. Until the first write that is what it held at the start, so that a
  /// run which is refused takes nothing from another.
  std::string stamp_;
  /// Whether that is another run's stamp.
  bool is_inherited_;
};

}  // namespace glia
