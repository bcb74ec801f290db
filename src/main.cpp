#include "cli/commands.h"

int main(int argc, char** argv) {
  return shoal::cli::run(argc, argv);
}
