# RUN: %{python} %s
"""Mixtures of experts agree with PyTorch."""

import warnings

import ptoc
import torch
import torch.nn.functional as F

torch.manual_seed(0)
warnings.filterwarnings("error", "ptoc leaves")
EXPERTS, CHOSEN = 4, 2
x, router, weights = torch.randn(12, 16), torch.randn(16, EXPERTS), torch.randn(EXPERTS, 16, 16) / 4
ends = torch.tensor([8, 8, 16, 24], dtype=torch.int32)


def check(function, *inputs, tolerance=1e-4):
    kernel = ptoc.compile(function, inputs)
    torch.testing.assert_close(kernel(*inputs), function(*inputs), rtol=tolerance, atol=tolerance)
    return kernel


def raises(words, function, *arguments):
    try:
        function(*arguments)
    except ptoc.Error as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no error about {words}")


# Transformers defines operators with these names and meanings.


@torch.library.custom_op("transformers::grouped_mm_fallback", mutates_args=())
def fallback(x: torch.Tensor, weights: torch.Tensor, ends: torch.Tensor) -> torch.Tensor:
    return torch._grouped_mm(x, weights, ends)


@torch.library.custom_op("transformers::grouped_mm_fallback_backward", mutates_args=())
def fallback_backward(
    x: torch.Tensor, weights: torch.Tensor, ends: torch.Tensor, gradient: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    return torch._grouped_mm(gradient, weights.mT, ends), torch._grouped_mm(x.T, gradient, ends)


fallback.register_fake(lambda x, weights, _: x.new_empty(len(x), weights.shape[2]))
fallback_backward.register_fake(lambda x, weights, *_: (torch.empty_like(x), torch.empty_like(weights)))


def layer(x, router, weights):
    shares, chosen = (x @ router).softmax(-1).topk(CHOSEN)
    experts, order = chosen.flatten().sort()
    counted = torch.histc(experts.float(), EXPERTS, 0, EXPERTS - 1).cumsum(0, dtype=torch.int32)
    hidden = F.grouped_mm(x[order // CHOSEN], weights, offs=counted).relu()
    rows = fallback(hidden, weights.mT, chosen.flatten().bincount(minlength=EXPERTS).cumsum(0).int())
    mixed = (torch.empty_like(rows).index_copy_(0, order, rows).view(-1, CHOSEN, 16) * shares[..., None]).sum(1)
    return mixed, torch.zeros(len(x), EXPERTS).scatter(1, chosen, shares)


assert "[argsort(" in check(layer, x, router, weights).source  # the rows return to their order by a gather


def loop_over_experts(x, weights, chosen):
    """The lengths of the parts are read from a tensor, and only an assertion says what their sum is."""
    order, lengths = chosen.argsort(), F.one_hot(chosen, EXPERTS).sum(0).tolist()
    rows = torch.cat([part @ weights[expert] for expert, part in enumerate(x[order].split(lengths))])
    return torch.zeros_like(x).index_add(0, order, rows), torch.cat([x[0][:0], x[1]])


check(loop_over_experts, x, weights, torch.tensor([0, 3, 3, 1] * 3))


def forms(rows, weights, ends):
    return [
        torch._grouped_mm(rows, weights, ends),
        torch._grouped_mm(weights, rows.T, ends),
        torch._grouped_mm(rows.T, rows, ends),
        torch._grouped_mm(weights, weights),
        *fallback_backward(rows, weights, ends, rows.flip(0)),
    ]


rows = torch.randn(24, 16)
check(forms, rows, weights, ends)
halves = rows.bfloat16(), weights.bfloat16(), ends
torch.testing.assert_close(torch.compile(forms, backend="ptoc")(*halves), forms(*halves), rtol=2e-2, atol=2e-2)
raises("two operands of one type", ptoc.compile, lambda *x: torch._grouped_mm(*x), (rows.half(), weights, ends))

check(lambda x: [x.histc(7, -1, 2), x.histc(300)], x)
ids = torch.tensor([0, 3, 3, 1])
counts = check(lambda ids, w: (ids.bincount(minlength=5), torch.bincount(ids, w, 5)), ids, x[0, :4])
raises("out of range", counts, ids + 2, x[0, :4])
raises("needs a minlength", ptoc.compile, lambda ids: ids.bincount(), (ids,))
