// Moves six weights to a target with AdamW, then makes a call that is refused.

#include <cstdio>
#include <vector>

#include "losses.hpp"
#include "optimops.hpp"

int main() {
  std::vector<float> w{1, 2, 3, 4, 5, 6}, g(6), m(6), v(6);
  const auto view = [](std::vector<float> &values) {
    return optimops::tensor(values.data(), {2, 3});
  };

  for (std::int64_t step = 1; step <= 500; ++step) {
    losses::loss_gradient({w.data(), {6}}, {g.data(), {6}}, 2.5f, losses::loss_gradient_norm::l2);
    optimops::adamw({view(w)}, {view(g)}, {view(m)}, {view(v)}, step, /*lrs=*/0.1, /*wds=*/0.0);
  }
  std::printf("w = %.2f ... %.2f\n", w.front(), w.back());

  try {
    optimops::multi_sgd_update({view(w)}, {optimops::tensor(g.data(), {3, 2})}, 0.1f, 0.0f);
  } catch (const optimops::error &refusal) {
    std::puts(refusal.what());
  }
}
