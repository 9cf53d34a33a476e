/* Makes calls that fail, and prints each message with its mentions marked as
 * <text|kind field entry>. */

#include <math.h>
#include <stdio.h>

#include "optimops.h"
#include "runtime/errors.h"

enum { FIELDS = 4, ENTRIES = 12 };
static float memory[FIELDS][ENTRIES][2];
static optimops_tensor tensors[FIELDS][ENTRIES];
static double lrs[ENTRIES], betas[2];
static optimops_adamw_args args;

static void start(void) {
  static const int64_t shape[] = {2}, step = 1;
  args = (optimops_adamw_args)OPTIMOPS_ADAMW_ARGS_INIT;
  optimops_tensor_list *lists[] = {&args.weights, &args.grads, &args.exp_avgs, &args.exp_avg_sqs};
  for (int field = 0; field < FIELDS; ++field) {
    *lists[field] = (optimops_tensor_list){tensors[field], ENTRIES};
    for (int entry = 0; entry < ENTRIES; ++entry) {
      tensors[field][entry] = (optimops_tensor){
          memory[field][entry], OPTIMOPS_CPU, 1, OPTIMOPS_FLOAT32, shape, NULL, 0};
      lrs[entry] = betas[entry % 2] = 0.5;
    }
  }
  args.steps = (optimops_tuple_int64){&step, OPTIMOPS_EVERY_ENTRY};
  args.lrs = (optimops_tuple_double){lrs, ENTRIES};
  args.betas = (optimops_tuple_double){betas, 2};
}

static void report(void) {
  const char *message = og_last_error();
  const og_mention *mentions;
  const int32_t count = og_last_mentions(&mentions);
  int32_t done = 0;
  for (const og_mention *it = mentions; it < mentions + count; done = it++->end) {
    printf("%.*s<%.*s|%s %d %d>", it->start - done, message + done, it->end - it->start,
           message + it->start, it->is_param ? "param" : "tensor", it->field, (int)it->entry);
  }
  puts(message + done);
}

#define CALL(change) (start(), (change), optimops_adamw(&args), report())

int main(void) {
  CALL(args.grads.size = 3);
  CALL(args.grads.data = NULL);
  CALL(tensors[1][3].data = NULL);
  CALL(tensors[1][11].ndim = 0);
  CALL(tensors[2][1].device.device_type = 2);
  CALL(tensors[3][10].data = memory[1][2]);
  CALL(tensors[0][0].dtype.bits = 24);
  CALL(tensors[2][4].dtype.bits = 16);
  CALL(lrs[2] = -1);
  CALL((lrs[0] = NAN, args.lrs.size = OPTIMOPS_EVERY_ENTRY));
  CALL(args.lrs.size = 2);
  CALL(betas[1] = 1);
  CALL(args.amsgrad = 1);
  optimops_set_instruction_set("@grads");
  printf("%d\n", og_last_mentions(&(const og_mention *){NULL}));
  return 0;
}
