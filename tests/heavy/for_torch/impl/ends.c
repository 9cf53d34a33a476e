#include "mine_impl.h"

static int32_t copy_start(const mine_tensor *from, const mine_tensor *to) {
  const double *source = mine_impl_data(from);
  double *target = mine_impl_data(to);
  for (int64_t i = 0; i < to->shape[0]; ++i) target[i] = i < from->shape[0] ? source[i] : 0;
  return MINE_OK;
}

int32_t mine_head_impl(const mine_head_args *args) { return copy_start(&args->x, &args->y); }

int32_t mine_pad_impl(const mine_pad_args *args) {
  return copy_start(&args->grad_y, &args->grad_x);
}
