//===- Messages.cpp - The text of a check ---------------------------------===//

#include "compiler/ir/Messages.h"

namespace pliant {

std::string fillInMessage(llvm::StringRef message, llvm::ArrayRef<std::string> values) {
  std::string text;
  while (!message.empty()) {
    if (message.consume_front("{{")) {
      text += '{';
    } else if (message.size() >= 3 && message[0] == '{' && message[2] == '}' &&
               static_cast<size_t>(message[1] - '0') < values.size()) {
      text += values[message[1] - '0'];
      message = message.drop_front(3);
    } else {
      text += message.front();
      message = message.drop_front();
    }
  }
  return text;
}

} // namespace pliant
