//===- Replacement.h - Replace a file whole, or not at all ----------------===//
// The Python extension uses this too, so it needs nothing of LLVM.
//===----------------------------------------------------------------------===//
#pragma once

#include <fcntl.h>
#include <filesystem>
#include <linux/limits.h>
#include <random>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <utility>

namespace pliant {

/// The new contents of a file, which take the place of the old ones at `commit`. A device, a pipe
/// and the process's standard output cannot be replaced, and are written directly.
/// Failures throw `std::system_error`.
class Replacement {
public:
  explicit Replacement(const std::filesystem::path &path) {
    exists = stat(path.c_str(), &old) == 0;
    require(exists || errno == ENOENT);
    if (exists && isStandardOutput()) {
      number = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    } else if (exists && !S_ISREG(old.st_mode)) {
      number = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    } else {
      // A symbolic link stays, even one that leads nowhere yet. `stat` has ruled out a cycle.
      for (destination = path; std::filesystem::is_symlink(destination);)
        destination = destination.parent_path() / std::filesystem::read_symlink(destination);
      temporary = destination.parent_path() / (".pliant-" + std::to_string(std::random_device()()));
      // The old file may be private, and so this one is until it has the same permissions.
      number =
          open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666);
    }
    require(number >= 0);
  }
  Replacement(const Replacement &) = delete;
  ~Replacement() {
    if (number >= 0)
      close(number);
    if (!temporary.empty())
      unlink(temporary.c_str());
  }

  int descriptor() const { return number; }
  /// Where the contents are until `commit`. Empty if they are written directly.
  const std::filesystem::path &temporaryPath() const { return temporary; }

  void commit() {
    if (exists && !temporary.empty())
      copyPermissions();
    // A network file system reports a full disk only now.
    require(close(std::exchange(number, -1)) == 0);
    if (!temporary.empty())
      std::filesystem::rename(temporary, destination);
    temporary.clear();
  }

private:
  static void require(bool succeeded) {
    if (!succeeded)
      throw std::system_error(errno, std::generic_category());
  }

  bool isStandardOutput() const {
    struct stat output{};
    return fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == old.st_dev &&
           output.st_ino == old.st_ino;
  }

  /// As far as the file system has permissions, and this user may set them.
  void copyPermissions() const {
    const bool keptGroup = fchown(number, old.st_uid, old.st_gid) == 0 ||
                           fchown(number, static_cast<uid_t>(-1), old.st_gid) == 0;
    constexpr const char *kAccessList = "system.posix_acl_access";
    std::string list(XATTR_SIZE_MAX, '\0');
    if (const ssize_t size = getxattr(destination.c_str(), kAccessList, list.data(), list.size());
        size > 0)
      fsetxattr(number, kAccessList, list.data(), size, 0);
    else
      fremovexattr(number, kAccessList);
    // Another group gets no more than everyone had.
    const mode_t withheld = keptGroup ? 0 : S_IRWXG & ~(old.st_mode << 3);
    fchmod(number, old.st_mode & ACCESSPERMS & ~withheld);
  }

  struct stat old{};
  bool exists;
  int number = -1;
  std::filesystem::path destination, temporary;
};

} // namespace pliant
