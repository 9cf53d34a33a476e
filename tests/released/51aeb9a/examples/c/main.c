/* One step of SGD, then a call that is refused. */

#include <stdio.h>

#include "optimops.h"

int main(void) {
  float w[] = {1, 2}, g[] = {1, 1}, lr = 0.5f, wd = 0;
  const int64_t shape[] = {2};
  const optimops_tensor weight = {w, OPTIMOPS_CPU, 1, OPTIMOPS_FLOAT32, shape, NULL, 0};
  const optimops_tensor grad = {g, OPTIMOPS_CPU, 1, OPTIMOPS_FLOAT32, shape, NULL, 0};

  optimops_multi_sgd_update_args args = OPTIMOPS_MULTI_SGD_UPDATE_ARGS_INIT;
  args.weights = (optimops_tensor_list){&weight, 1};
  args.grads = (optimops_tensor_list){&grad, 1};
  args.lrs = (optimops_tuple_float){&lr, 1};
  args.wds = (optimops_tuple_float){&wd, OPTIMOPS_EVERY_ENTRY};
  if (optimops_multi_sgd_update(&args) != OPTIMOPS_OK) return 1;
  printf("w = %g %g\n", w[0], w[1]);

  lr = -1;
  if (optimops_multi_sgd_update(&args) != OPTIMOPS_OK) puts(optimops_last_error());
  return 0;
}
