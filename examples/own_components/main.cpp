// The stoker command, extended with one custom component of every kind:
//     own_components train recipe.yaml parallel.data=2
#include "bands.h"
#include "confidence.h"
#include "focal.h"
#include "good_enough.h"
#include "mlp.h"
#include "sawtooth.h"
#include "sign_descent.h"
#include "speckle.h"

int main(int argc, char** argv) {
  stoker::Registry registry = stoker::builtin_components();
  registry.add<Bands, Speckle, MlpOptions, Focal, Confidence, SignDescentOptions, Sawtooth, GoodEnough>();
  return stoker::run_command(argc, argv, registry);
}
