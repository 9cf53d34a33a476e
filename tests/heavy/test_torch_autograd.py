"""An operator has no gradient, and a call on activations does not hide that."""

import pytest
import torch

import optimops

CUT = (
    "multi_sum_sq has no gradient, so backward() will not reach the layers that computed "
    "tensors[1]. If you need one, give its spec 'differentiable: true' or a 'backward' operator, "
    "or wrap the call in a torch.autograd.Function. "
    "If not, pass the tensor's detach(), or call under torch.no_grad()."
)
OVERWRITTEN = "multi_sgd_update has no gradient, but wrote to an activation in weights"


@pytest.fixture
def layer():
    return torch.nn.Linear(3, 4)


def halve(weight):
    optimops.multi_sgd_update([weight], [torch.zeros_like(weight)], lrs=1, wds=0.5)


@pytest.mark.parametrize("bound", [False, True])
def test_reading_an_activation_warns_at_the_callers_line(layer, bound):
    tensors = [layer.bias, layer(torch.ones(3))]
    with pytest.warns(UserWarning) as caught:
        optimops.bind.multi_sum_sq(tensors)() if bound else optimops.multi_sum_sq(tensors)
    assert [(str(it.message), it.filename) for it in caught] == [(CUT, __file__)]


def test_parameters_their_views_and_the_remedies_are_quiet(layer):
    torch.nn.init.ones_(layer.bias)
    halve(layer.bias)
    halve(layer.bias[:2])
    assert optimops.multi_sum_sq([layer.bias, layer.bias[:2]]).tolist() == [0.625, 0.125]
    y = layer(torch.zeros(3))
    assert optimops.multi_sum_sq([y.detach()]).item() == 0.625
    with torch.no_grad():
        assert optimops.multi_sum_sq([y]).item() == 0.625


def test_an_autograd_function_gives_an_operator_its_gradient(layer):
    class SumOfSquares(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return optimops.multi_sum_sq([x])

        @staticmethod
        def backward(context, grad):
            return 2 * grad * context.saved_tensors[0]

    y = layer(torch.ones(3))
    SumOfSquares.apply(y).backward()
    assert layer.bias.grad.tolist() == (2 * y).tolist()


@pytest.mark.parametrize("part", [lambda y: y, lambda y: y[1:], lambda y: y.chunk(2)[0]])
def test_backward_through_an_overwritten_activation_raises(layer, part):
    y = layer(torch.ones(3))
    halve(part(y))
    with pytest.raises(RuntimeError, match=OVERWRITTEN):
        y.sum().backward()
    assert layer.bias.grad is None


def test_what_used_the_activation_before_the_write_keeps_its_gradient(layer):
    y = layer(torch.ones(3))
    loss = y.sum()
    halve(y)
    loss.backward()
    assert layer.bias.grad.tolist() == [1] * 4


def test_a_refused_call_leaves_the_graph_alone(layer):
    y = layer(torch.ones(3))
    with pytest.raises(ValueError, match="lrs is -1"):
        optimops.multi_sgd_update([y], [torch.ones(4)], lrs=-1, wds=0)
    y.sum().backward()
    assert layer.bias.grad.tolist() == [1] * 4
