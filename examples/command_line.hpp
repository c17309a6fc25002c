#pragma once

#include <charconv>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

/// The arguments of an example, counted from 0.
struct Arguments {
  std::vector<std::string> words;

  const std::string& path(std::size_t position) const {
    if (position >= words.size()) throw std::invalid_argument("a file name is missing");
    return words[position];
  }

  int count(std::size_t position, int fallback) const {
    if (position >= words.size()) return fallback;
    const std::string& word = words[position];
    const char* end = word.data() + word.size();
    int value = 0;
    if (std::from_chars(word.data(), end, value).ptr != end || value < 1) {
      throw std::invalid_argument("'" + word + "' is not a positive whole number");
    }
    return value;
  }

  /// Whether the optional word `name` is there.
  bool has(std::size_t position, const std::string& name) const {
    if (position >= words.size()) return false;
    if (words[position] != name) {
      throw std::invalid_argument("'" + words[position] + "' is not '" + name + "'");
    }
    return true;
  }
};

/// Runs an example, and turns an exception into a message and an exit status.
inline int run(void (*example)(const Arguments&), int argc, char** argv, const char* usage) {
  try {
    example({{argv + 1, argv + argc}});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\nusage: %s %s\n", error.what(), argv[0], usage);
    return 1;
  }
}
