"""A problem from two losses in PyTorch."""

import copy
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.attention import SDPBackend, sdpa_kernel

from . import _problem
from ._errors import InputError
from ._problem import Query, by_agent, check_scalar
from ._tree import Floats, Layout, Rebuild, flatten

__all__ = ["Problem"]


class Problem(_problem.TwoLosses):
    """Two losses `loss(x, y, data)` in PyTorch. Autograd gives all derivatives.

    x and y are tensors or modules, nested in any way. A module stands for its parameters that
    require a gradient: the losses and the result get copies, and yours stays as it is. All goes to the
    device of y. Agents whose
    data has the same shapes are served as one batch, if `torch.vmap` can take the losses.
    `bilevel.Problem` describes the other arguments.
    """

    def _begin(self, y: Any) -> None:
        leaves = flatten(y, _leaves)[0]
        self._device = leaves[0].device if leaves else torch.device("cpu")
        self._has_doubles = _has_doubles(self._device)
        self._is_recurrent = False

    def _nesting(self, tree: Any) -> Hashable:
        """A module has buffers and frozen weights of its own, so it is like no other."""

        def mark(node: Any) -> tuple[list[Any], Rebuild]:
            return [], lambda _: id(node) if isinstance(node, torch.nn.Module) else 0

        return repr(flatten(tree, mark)[1]([]))

    def _prepare(self, groups: list[list[int]]) -> None:
        self._dtype = torch.float64 if torch.float64 in self._dtypes else torch.float32
        self._alike = groups
        # For each loss and each group's first agent, the group's data as one batch.
        self._stacks: dict[tuple[str, int], list[Any] | None] = {}

    def _flatten(self, tree: Any) -> tuple[list[Any], Rebuild]:
        def on_device(node: Any) -> tuple[list[Any], Rebuild]:
            if isinstance(node, torch.nn.Module):
                self._is_recurrent |= any(isinstance(o, torch.nn.RNNBase) for o in node.modules())
                if any(own.device != self._device for own in (*node.parameters(), *node.buffers())):
                    node = copy.deepcopy(node)
                    node = (node if self._has_doubles else node.float()).to(self._device)
            leaves, rebuild = _leaves(node)
            return [self._placed(leaf) for leaf in leaves], rebuild

        return flatten(tree, on_device)

    def _placed(self, tensor: Any) -> Any:
        is_too_wide = tensor.dtype == torch.float64 and not self._has_doubles
        return (tensor.float() if is_too_wide else tensor).to(self._device)

    def _bytes_of(self, leaf: Any) -> bytes:
        leaf = leaf.to_sparse_coo().coalesce().values() if leaf.layout != torch.strided else leaf
        return bytes(leaf.cpu().contiguous().reshape(-1).view(torch.uint8).numpy())

    def _to_numpy(self, leaf: Any) -> NDArray[Any]:
        return np.asarray(leaf.detach().cpu().double())

    def _floating(self, leaf: Any) -> Any:
        if leaf.is_complex():
            raise InputError(f"x and y must hold real numbers, and not {leaf.dtype}")
        return leaf if leaf.is_floating_point() else leaf.to(torch.get_default_dtype())

    def _epsilon_of(self, dtype: Any) -> float:
        return float(torch.finfo(dtype).eps)

    def _shaped(self, layout: Layout, vector: Floats) -> Any:
        tree = _viewed(layout, self._placed(torch.tensor(vector)))
        return flatten(tree, _with_parameters)[1]([])

    def _evaluate(self, query: Query) -> dict[str, Sequence[Any]]:
        with torch.inference_mode(False), torch.enable_grad(), ExitStack() as stack:
            # The fused kernels of attention, and cuDNN's recurrent ones, have no second derivative.
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            if self._is_recurrent:
                stack.enter_context(torch.backends.cudnn.flags(enabled=False))
            groups = {tuple(group): self._terms(group, query) for group in self._alike}
        return by_agent(groups)

    def _terms(self, group: list[int], query: Query) -> dict[str, Any]:
        wanted, terms = query.wanted, {}
        x, y, v = (
            self._stacked(rows, group).to(self._dtype) for rows in (query.x, query.y, query.v)
        )
        point = x.requires_grad_(), y.requires_grad_()
        # An agent's loss reads only its own rows of x and y, so the sum's gradient holds them all.
        if wanted.inner:
            terms["inner_loss"] = losses = self._losses_of("inner", group, point, query.train)
            [gradient] = _gradients(losses.sum(), [y], wanted.products)
            terms["inner_gradient"] = gradient
            if wanted.products:
                products = _gradients((gradient * v).sum(), point)
                terms["mixed_product"], terms["hessian_product"] = products
        if wanted.outer_loss:
            terms["outer_loss"] = losses = self._losses_of("outer", group, point, query.validation)
            if wanted.outer_gradients:
                gradients = _gradients(losses.sum(), point)
                terms["outer_gradient_x"], terms["outer_gradient_y"] = gradients
        return {name: term.detach().cpu().numpy() for name, term in terms.items()}

    def _stacked(self, rows: Sequence[Any], group: list[int], dtype: Any = None) -> Any:
        return self._placed(torch.from_numpy(np.stack([rows[at] for at in group], dtype=dtype)))

    def _losses_of(self, name: str, group: list[int], point: Any, rows: Sequence[Any]) -> Any:
        agents = [self._agents[at] for at in group]
        data = [agent.train if name == "inner" else agent.validation for agent in agents]
        chosen = None if rows[group[0]] is None else self._stacked(rows, group, np.int64)

        def loss(x: Any, y: Any, batch: Any, agent: int = group[0]) -> Any:
            value = self._losses[name](_viewed(agents[0].x, x), _viewed(agents[0].y, y), batch)
            check_scalar(value, name, agent)
            if not torch.is_tensor(value):
                raise InputError(
                    f"the {name} loss of agent {agent} must be a tensor: got {value!r}"
                )
            return value.to(self._dtype)

        def together(leaves: list[Any]) -> Any:
            if chosen is not None:
                leaves = [leaf[torch.arange(len(group))[:, None], chosen] for leaf in leaves]
            batched = torch.vmap(lambda x, y, *own: loss(x, y, data[0].rebuild(own)))
            return batched(*point, *leaves)

        key = name, group[0]
        if (stack := self._stacks.get(key)) is not None:
            return together(stack)
        batches = (
            rows.batch(None if chosen is None else chosen[at]) for at, rows in enumerate(data)
        )
        losses = torch.stack(list(map(loss, *point, batches, group)))
        if key not in self._stacks and len(group) > 1:
            # The losses have just worked in turn, so any failure here is vmap's, as on a branch.
            try:
                stack = [
                    torch.stack(alike) for alike in zip(*(o.leaves for o in data), strict=True)
                ]
                [by_y] = _gradients(together(stack).sum(), point[1:], name == "inner")
                _gradients(by_y.sum(), point)
            except Exception:  # noqa: BLE001
                stack = None
            self._stacks[key] = stack
        return losses


def _has_doubles(device: Any) -> bool:
    try:
        torch.zeros(1, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError):
        return False
    return True


def _leaves(node: Any) -> tuple[list[Any], Rebuild]:
    if not isinstance(node, torch.nn.Module):
        if not (torch.is_tensor(node) or np.isscalar(node)):
            # PyTorch takes neither negative strides nor a foreign byte order.
            array = np.asarray(node)
            node = array.astype(array.dtype.newbyteorder("="), order="C")
        return [torch.as_tensor(node).detach()], lambda new: new[0]
    free = [weight for weight in node.parameters() if weight.requires_grad]
    fixed = {id(weight): weight for weight in node.parameters() if not weight.requires_grad}

    def rebuild(new: Sequence[Any]) -> Any:
        return copy.deepcopy(node, fixed | dict(zip(map(id, free), new, strict=True)))

    return [weight.detach() for weight in free], rebuild


def _with_parameters(node: Any) -> tuple[list[Any], Rebuild]:
    """Gives a module that holds plain tensors parameters again, so that it can be trained on."""
    if isinstance(node, torch.nn.Module):
        plain = (
            weight for weight in node.parameters() if not isinstance(weight, torch.nn.Parameter)
        )
        node = copy.deepcopy(
            node, {id(weight): torch.nn.Parameter(weight.clone()) for weight in plain}
        )
    return [], lambda _: node


def _viewed(layout: Layout, vector: Any) -> Any:
    leaves = zip(vector.split(layout.sizes), layout.shapes, layout.dtypes, strict=True)
    return layout.rebuild([leaf.reshape(shape).to(dtype) for leaf, shape, dtype in leaves])


def _gradients(value: Any, inputs: Sequence[Any], create_graph: bool = False) -> Sequence[Any]:
    if not value.requires_grad:
        return [torch.zeros_like(value) for value in inputs]
    gradients: Sequence[Any] = torch.autograd.grad(
        value, inputs, create_graph=create_graph, allow_unused=True, materialize_grads=True
    )
    return gradients
