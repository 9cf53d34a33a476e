op: along_axes
doc: Broadcasts along each of three axes, and reduces along each.
dtypes: {T: [float32, float64, bfloat16]}
tensors:
  x:     {type: tensor<T>, shape: [a, ..., n]}
  scale: {type: tensor<T>, shape: [n]}
  y:     {type: tensor<T>, access: out}
  peaks: {type: optional<tensor<T>>, shape: [a, n], access: out}
  total: {type: tensor<T>, shape: [], access: out}
kernel: |
  y = (x - amax(x, n)) * scale + sum(x, a)
  total = sum(x)
  if peaks is not None:
    peaks = amax(x, ...)
