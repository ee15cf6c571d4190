"""Finds the tensors that reach the cube as they are stored."""

from torch.fx import Node

# The places of each product's two matrices among its arguments.
MATRICES = dict.fromkeys(["mm", "bmm", "matmul", "linear", "_int_mm", "_grouped_mm", "grouped_mm_fallback"], (0, 1))
MATRICES |= dict.fromkeys(["_scaled_mm", "_scaled_mm_v2", "_scaled_grouped_mm"], (0, 1))
MATRICES |= dict.fromkeys(["addmm", "baddbmm"], (1, 2))


def keeps_matrices(view: Node) -> bool:
    """Whether each matrix stays whole, though perhaps transposed."""
    name, rank = getattr(view.target, "_opname", ""), view.all_input_nodes[0].meta["val"].ndim
    if name == "permute":
        order = view.args[1]
        return isinstance(order, list | tuple) and all(axis in (rank - 2, rank - 1, -2, -1) for axis in order[-2:])
    if name == "transpose":
        return all(axis in (rank - 2, rank - 1, -2, -1) for axis in view.args[1:])
    return name in ("t", "detach", "alias")


def is_only_multiplied(node: Node) -> bool:
    """Whether every use of the tensor is as a matrix of a product."""

    def multiplies(user: Node) -> bool:
        if places := MATRICES.get(getattr(user.target, "_opname", "")):
            others = [each for at, each in enumerate(user.args) if at not in places]
            return node not in [*others, *user.kwargs.values()]
        return user.all_input_nodes == [node] and keeps_matrices(user) and is_only_multiplied(user)

    return node.meta["val"].ndim >= 2 and all(map(multiplies, node.users))
