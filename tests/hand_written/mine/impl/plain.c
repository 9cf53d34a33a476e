#include <string.h>

#include "mine_impl.h"

int32_t mine_fail_impl(const mine_fail_args *args) {
  return args->text.present ? mine_impl_fail(args->status, "%s", args->text.value) : args->status;
}

int32_t mine_recover_impl(const mine_recover_args *args) {
  mine_fail_args inner = MINE_FAIL_ARGS_INIT;
  inner.status = MINE_FAILED;
  inner.text = (mine_optional_string){1, "inner"};
  mine_fail(&inner);
  return args->status;
}

int32_t mine_negate_impl(const mine_negate_args *args) {
  const float *x = mine_impl_data(&args->x);
  float *y = mine_impl_data(&args->y);
  if (((uintptr_t)x | (uintptr_t)y) % sizeof(float)) return mine_impl_fail(MINE_FAILED, "odd");
  for (int64_t row = 0; row < args->x.shape[0]; ++row) {
    for (int64_t column = 0; column < args->x.shape[1]; ++column) {
      *y++ = -x[row * mine_impl_stride(&args->x, 0) + column * mine_impl_stride(&args->x, 1)];
    }
  }
  return MINE_OK;
}

int32_t mine_product_impl(const mine_product_args *args) {
  const float *a = mine_impl_data(&args->a), *b = mine_impl_data(&args->b);
  float *c = mine_impl_data(&args->c);
  const int64_t m = args->a.shape[0], n = args->b.shape[0], k = args->a.shape[1];
  for (int64_t at = 0; at < m * n; ++at) {
    c[at] = 0;
    for (int64_t i = 0; i < k; ++i) c[at] += a[at / n * k + i] * b[at % n * k + i];
  }
  return MINE_OK;
}

int32_t mine_copy_impl(const mine_copy_args *args) {
  for (int64_t entry = 0; entry < args->sources.size; ++entry) {
    const mine_tensor *source = &args->sources.data[entry];
    const size_t bytes = (size_t)mine_impl_size(source) * source->dtype.bits / 8;
    if (bytes) memcpy(mine_impl_data(&args->copies.data[entry]), mine_impl_data(source), bytes);
  }
  return MINE_OK;
}
