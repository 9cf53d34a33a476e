op: narrow
dtypes: {T: [float32, float64], S: [float16, bfloat16, float32, block8, ublock8]}
tensors:
  values:  {type: list<tensor<T>>, each: x}
  firsts:  {type: list<tensor<S>>, access: inout, each: first}
  seconds: {type: list<tensor<S>>, access: inout, each: second}
kernel: |
  first = second = x
