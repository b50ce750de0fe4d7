#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "worker/channel.h"

namespace tw {

/// A child with a channel on its standard input and output. It has its own process group, so Ctrl-C does not reach it.
/// It ends with this object, and the kernel kills it if the *thread* that made it ends first.
class Process {
 public:
  /// Runs a program, which is looked for on the path.
  explicit Process(const std::vector<std::string>& arguments);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  Process(Process&&) = delete;
  Process& operator=(Process&&) = delete;

  /// An `error` for an answer is thrown. So is the death of the child, as a `crash` that says how it died.
  Message ask(std::string_view verb, const std::vector<std::string_view>& parts, const Patience& patience);
  /// The same for the first message with this verb, unasked.
  Message await(std::string_view verb, const Patience& patience);

 private:
  class Descriptor {
   public:
    explicit Descriptor(int number = -1) : number_(number) {}
    ~Descriptor() { reset(-1); }
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    Descriptor(Descriptor&&) = delete;
    Descriptor& operator=(Descriptor&&) = delete;

    void reset(int number);
    [[nodiscard]] int get() const { return number_; }

   private:
    int number_;
  };

  void connect();
  void become_child(pid_t parent) const;
  Message exchange(const std::function<Message()>& action);
  [[nodiscard]] std::string describe_end() const;

  Descriptor ours_;
  Descriptor theirs_;
  Descriptor errors_;
  Channel channel_{-1, -1};
  pid_t child_ = -1;
};

}  // namespace tw
