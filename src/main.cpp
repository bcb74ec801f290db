#include <pthread.h>

#include "cli/commands.h"

namespace {

// Room for the deepest statement. By default it depends on `ulimit -s`, and is 2 MB for
// "unlimited".
void set_stack_size_of_threads() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 16 << 20);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

}  // namespace

int main(int argc, char** argv) {
  set_stack_size_of_threads();
  return shoal::cli::run(argc, argv);
}
