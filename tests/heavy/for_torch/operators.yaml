op: mix
doc: Has an optional input, an optional output, a reduced one and one without a gradient.
tensors:
  x:     tensor<float64>
  b:     optional<tensor<float64>>
  y:     {type: tensor<float64>, access: out}
  twice: {type: optional<tensor<float64>>, access: out}
  size:  {type: tensor<float64>, access: out}
  large: {type: tensor<bool>, access: out}
params:
  lambda: {type: double, default: inf}
  shift:  {type: optional<double>, default: 1}
kernel: |
  y = min(x * x, lambda_) * (b if b is not None else 3) * (shift if shift is not None else 7)
  if twice is not None:
    twice = 2 * x
  size, large = sum(x * x), any(x > 1)
differentiable: true
---
op: round_through
doc: Its backward operator takes neither input, and gives a gradient for only one.
dtypes: {T: [float32, bfloat16]}
tensors: {x: tensor<T>, step: tensor<T>, y: {type: tensor<T>, access: out}}
kernel: y = floor(x / step) * step
backward: pass_through
---
op: pass_through
dtypes: {T: [float32, bfloat16]}
tensors: {grad_y: tensor<T>, grad_x: {type: tensor<T>, access: out}}
kernel: grad_x = grad_y
---
op: grow
doc: Its backward operator takes the output, and is differentiable itself.
tensors: {x: tensor<float64>, y: {type: tensor<float64>, access: out}}
kernel: y = exp(x)
backward: grow_back
---
op: grow_back
tensors: {y: tensor<float64>, grad_y: tensor<float64>, grad_x: {type: tensor<float64>, access: out}}
kernel: grad_x = grad_y * y
differentiable: true
---
op: head
doc: The first elements. The caller says how many.
tensors:
  x: {type: tensor<float64>, shape: [n]}
  y: {type: tensor<float64>, shape: [m], access: out}
backward: pad
---
op: pad
tensors:
  grad_y: {type: tensor<float64>, shape: [m]}
  grad_x: {type: tensor<float64>, shape: [n], access: out}
---
op: halves
tensors:
  xs:     {type: list<tensor<float32>>, each: x}
  halves: {type: list<tensor<float32>>, access: out, each: half}
kernel: half = x / 2
---
op: take_halves
tensors:
  xs:     {type: list<tensor<float32>>, access: inout, each: x}
  halves: {type: list<tensor<float32>>, access: out, each: half}
  left:   {type: tensor<float32>, access: out, each: rest}
kernel: |
  x /= 2
  half, rest = x, sum(x)
