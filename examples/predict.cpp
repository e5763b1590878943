// Loads a trained model and answers the texts or image files on the command line:
//
//     predict runs/tickets "My card has not arrived"
#include <stoker/stoker.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: predict RUN-OR-EXPORT INPUT...\n";
    return 2;
  }
  const stoker::Predictor predictor(argv[1]);
  for (const stoker::Json& answer : predictor.predict({argv + 2, argv + argc})) std::cout << answer << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
