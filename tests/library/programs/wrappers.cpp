// Calls through the C++ header, one line of output each.

#include <array>
#include <cstdio>
#include <list>

#include "optimops.hpp"
#include "probe.hpp"

using optimops::tensor;

template <class Call>
void show(const char *name, Call call) {
  std::vector<double> w(4, 1.0), g{1, 2, 3, 4};
  std::string outcome;
  try {
    call(w.data(), g.data());
  } catch (const optimops::error &error) {
    outcome = std::to_string(error.status()) + " " + error.what();
  } catch (const probe::error &error) {
    outcome = std::to_string(error.status()) + " " + error.what();
  }
  std::printf("%s|%.17g %g %g %g|%s\n", name, w[0], w[1], w[2], w[3], outcome.c_str());
}

// Has the members of DLPack's DLTensor.
struct dl_tensor {
  void *data;
  struct {
    enum { cpu = 1 } device_type;
    std::int32_t device_id;
  } device;
  std::int32_t ndim;
  optimops_data_type dtype;
  std::int64_t *shape, *strides;
  std::uint64_t byte_offset;
};

int main() {
  using optimops::multi_sgd_update;
  show("braces", [](double *w, const double *g) {
    multi_sgd_update({{w, {2}}, {w + 2, {2}}}, {{g, {2}}, {g + 2, {2}}}, {0.5f, 1.0f}, 0.0f);
  });
  show("containers", [](double *w, double *g) {
    const std::vector<tensor> weights{tensor(w, std::vector<std::int64_t>{2, 2})};
    const std::list<tensor> grads{tensor(g, std::array<std::int64_t, 2>{2, 2})};
    multi_sgd_update(weights, grads, std::vector<float>{0.5f}, std::array<float, 1>{0}, 1, 2);
  });
  show("sizes", [](double *w, double *g) {
    const std::vector<std::size_t> shape{1, 3};
    const int numbers[] = {1, 3};
    multi_sgd_update({tensor(w, shape), tensor(w + 3, {shape[0]})},
                     {tensor(g, {numbers, 2}), tensor(g + 3, {1})}, 1.0f, 0.0f);
  });
  show("a temporary", [](double *w, double *g) {
    const optimops::span<tensor> weights = std::vector<tensor>{tensor(w, {4})};
    const optimops::per_entry<float> lrs = std::vector<float>{2};
    multi_sgd_update(weights, {tensor(g, {4})}, lrs, 0.0f);
  });
  show("strides", [](double *w, double *g) {
    multi_sgd_update({tensor(w, {2, 2})}, {tensor(g, {2, 2}, {1, 2})}, 0.5f, 0.0f);
  });
  show("dlpack", [](double *w, double *g) {
    std::int64_t shape[] = {2};
    dl_tensor grad{g, {}, 1, OPTIMOPS_FLOAT64, shape, nullptr, 16};
    grad.device.device_type = grad.device.cpu;
    multi_sgd_update({tensor(w, {2})}, {grad}, 1.0f, 0.0f);
  });
  show("16 bits", [](double *w, double *) {
    const optimops::bfloat16 three[] = {{0x4040}};
    const optimops::float16 two[] = {{0x4000}};
    optimops::multi_sum_sq({tensor(three, {}), tensor(two, {1})}, tensor(w, {2}));
  });
  show("a list of one", [](double *w, double *g) {
    multi_sgd_update({{w, {2}}, {w + 2, {2}}}, {{g, {2}}, {g + 2, {2}}}, {0.5f}, 0.0f);
  });
  show("const", [](const double *w, double *g) {
    multi_sgd_update({tensor(g, {2}), tensor(w, {2})}, {tensor(g + 2, {2})}, 1.0f, 0.0f);
  });
  show("dtype", [](double *w, double *) {
    const std::int32_t numbers[4] = {};
    multi_sgd_update({tensor(w, {4})}, {tensor(numbers, {4})}, 1.0f, 0.0f);
  });
  show("bad strides", [](double *w, double *) { tensor(w, {2, 2}, {1}); });
  show("stochastic", [](double *w, double *) {
    static_assert(tensor::block8_bytes(33) == 66 && OPTIMOPS_BLOCK8_BYTES(33) == 66);
    float values[] = {1.03f, 2.1f, -3.1f, 4.2f};
    std::int8_t blocks[OPTIMOPS_BLOCK8_BYTES(4)];
    optimops::encode_block8(optimops::stochastic(7, 9), {values, {4}}, {blocks, {33}});
    optimops::decode_block8({values, {4}}, {blocks, {33}});
    std::copy(values, values + 4, w);
  });
  show("stochastic with defaults", [](double *w, double *g) {
    optimops::sgd(optimops::stochastic(1), {{w, {4}}}, {{g, {4}}}, 1, 0.5);
  });
  show("default", [](double *w, double *) { probe::echo({w, {}}, probe::echo_which::f64); });
  show("optional", [](double *w, double *) {
    probe::echo({w, {}}, probe::echo_which::maybe, 0, 0, 0, 0, 0, 0, false, false, 7.5);
  });
  show("nested", [](double *w, double *) {
    float out[1];
    probe::unwritten({w, {1, 1}}, {out, {1, 1}}, "",
                     std::vector<std::vector<std::int32_t>>{{}, {1, -2}});
  });
  show("an optional tensor", [](double *w, double *) {
    float out[1];
    probe::unwritten_tensors more;
    more.view = {w, {1}};
    probe::unwritten({w, {1, 1}}, {out, {1, 1}}, more);
  });
  show("nul", [](double *w, double *) {
    float out[1];
    probe::unwritten({w, {1, 1}}, {out, {1, 1}}, std::string_view("a\0b", 3));
  });
}
