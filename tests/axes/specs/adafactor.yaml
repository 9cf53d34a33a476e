op: factored_step
doc: Adafactor's step for weights of two or more axes.
dtypes: {T: [float32, bfloat16]}
tensors:
  weights:  {type: list<tensor<T>>, shape: [..., r, c], access: inout, each: w}
  grads:    {type: list<tensor<T>>, each: g}
  row_vars: {type: list<tensor<float32>>, shape: [..., r, 1], access: inout, each: row_var}
  col_vars: {type: list<tensor<float32>>, shape: [..., 1, c], access: inout, each: col_var}
params:
  steps: {type: tuple<int64>, each: step, min: 1}
  lr: {type: double, default: 0.01, min: 0}
  eps: {type: double, default: 1e-7, min: 0}
kernel: |
  fresh = step ** -0.8
  row_var += fresh * (mean(g * g, c) - row_var)
  col_var += fresh * (mean(g * g, r) - col_var)
  estimate = row_var / max(mean(row_var, r), eps) * col_var
  update = g * rsqrt(max(estimate, eps * eps))
  rate = max(1e-3, sqrt(mean(w * w))) * min(lr, rsqrt(step))
  w -= rate / max(1, sqrt(mean(update * update))) * update
