op: fail
params: {status: int32, text: optional<string>}
---
op: recover
doc: Calls fail, ignores its error, and returns `status` without a text.
params: {status: int32}
---
op: throw
params: {what: enum<nothing|invalid_argument|runtime_error|bad_alloc|number>}
---
op: negate
tensors:
  x: {type: tensor<float32>, rank: 2, strided: true}
  y: {type: tensor<float32>, access: out, like: x}
---
op: product
tensors:
  a: {type: tensor<float32>, shape: [m, k]}
  b: {type: tensor<float32>, shape: [n, k]}
  c: {type: tensor<float32>, shape: [m, n], access: out}
---
op: copy
tensors:
  sources: list<tensor>
  copies: {type: list<tensor>, access: out, like: sources}
---
op: unwritten
tensors:
  x: tensor<float32>
