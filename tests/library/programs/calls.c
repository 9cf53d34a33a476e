/* Uses two generated libraries as a C program would, and prints what each call gives. */

#include <stdio.h>
#include <string.h>

#include "optimops.h"
#include "probe.h"

static float w[4], g[4] = {1, 2, 3, 4};
static const float half = 0.5f, zero = 0;
static optimops_tensor weight, grad;
static optimops_multi_sgd_update_args args;

static void start(void) {
  static const int64_t shape[] = {2, 2};
  for (int i = 0; i < 4; ++i) w[i] = 1;
  weight = grad = (optimops_tensor){w, OPTIMOPS_CPU, 2, OPTIMOPS_FLOAT32, shape, NULL, 0};
  grad.data = g;
  args = (optimops_multi_sgd_update_args)OPTIMOPS_MULTI_SGD_UPDATE_ARGS_INIT;
  args.weights = (optimops_tensor_list){&weight, 1};
  args.grads = (optimops_tensor_list){&grad, 1};
  args.lrs = (optimops_tuple_float){&half, 1};
  args.wds = (optimops_tuple_float){&zero, OPTIMOPS_EVERY_ENTRY};
}

static void report(const char *name, int32_t status) {
  printf("%s|%d|%g %g %g %g|", name, (int)status, (double)w[0], (double)w[1], (double)w[2],
         (double)w[3]);
  for (const char *c = status ? optimops_last_error() : ""; *c && *c != '\n'; ++c) putchar(*c);
  putchar('\n');
}

#define CALL(name, change) (start(), (change), report(name, optimops_multi_sgd_update(&args)))

static void echo(const char *name, int32_t which) {
  double out = 0;
  probe_echo_args echoed = PROBE_ECHO_ARGS_INIT;
  echoed.out = (probe_tensor){&out, PROBE_CPU, 0, PROBE_FLOAT64, NULL, NULL, 0};
  echoed.which = which;
  echoed.low = 256; /* Any flag that is not 0 is true. */
  const int32_t status = probe_echo(&echoed);
  printf("%s|%d|%.17g|%s\n", name, (int)status, out, status ? probe_last_error() : "");
}

int main(void) {
  static const int64_t transposed[] = {1, 2}, backward[] = {-2, -1}, far[] = {INT64_MIN, 1};
  static const int64_t negative[] = {2, -2}, huge[] = {INT64_MAX, INT64_MAX};
  _Alignas(float) char bytes[1 + sizeof g];

  CALL("defaults", (void)0);
  CALL("clipped", args.clip_gradient = 2);
  CALL("transposed", grad.strides = transposed);
  CALL("offset", (grad.strides = backward, grad.byte_offset = 3 * sizeof(float)));
  CALL("no entries", args.weights.size = args.grads.size = args.lrs.size = 0);
  CALL("no fingerprint", args.fingerprint = 0);
  CALL("null list", args.grads.data = NULL);
  CALL("negative length", args.weights.size = -2);
  CALL("null tuple", args.wds.data = NULL);
  CALL("unset tuple", args.lrs = ((optimops_tuple_float){NULL, 0}));
  CALL("null data", grad.data = NULL);
  CALL("null shape", grad.shape = NULL);
  CALL("negative rank", grad.ndim = -1);
  CALL("negative size", grad.shape = negative);
  CALL("huge shape", grad.shape = huge);
  CALL("huge stride", grad.strides = far);
  CALL("misaligned", (memcpy(bytes + 1, g, sizeof g), grad.data = bytes, grad.byte_offset = 1));
  CALL("misaligned on cuda", (grad.byte_offset = 2, grad.device.device_type = 2));
  CALL("unknown dtype", grad.dtype.bits = 24);
  CALL("cuda", weight.device.device_type = grad.device.device_type = 2);
  report("null arguments", optimops_multi_sgd_update(NULL));

  optimops_multi_lars_args lars = OPTIMOPS_MULTI_LARS_ARGS_INIT;
  start();
  lars.lrs = lars.weights_sum_sq = lars.grads_sum_sq = lars.wds = grad;
  lars.out = weight;
  report("unset number", optimops_multi_lars(&lars));

  echo("int64", 1);
  echo("uint64", 3);
  echo("float", 4);
  echo("double", 5);
  echo("flags", 6);
  echo("optional", 7);
  echo("bad enum", 8);
  report("own error", 1);

  optimops_set_num_threads(3);
  probe_set_num_threads(5);
  printf("own threads|0|%d %d|\n", (int)optimops_get_num_threads(), (int)probe_get_num_threads());
  return 0;
}
