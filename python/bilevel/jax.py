"""A problem from two losses in JAX."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from . import _problem
from ._errors import InputError
from ._problem import Query, Wanted, by_agent, check_scalar
from ._tree import Floats, Layout, Rebuild

__all__ = ["Problem"]


class Problem(_problem.TwoLosses):
    """Two losses `loss(x, y, data)` that `jax.jit` can compile. Autodiff gives all derivatives.

    x, y and the data are any pytrees. Agents whose data has the same shapes are served as one
    batch. `bilevel.Problem` describes the other arguments.
    """

    def _nesting(self, tree: Any) -> Hashable:
        return repr(jax.tree.structure(tree))

    def _prepare(self, groups: list[list[int]]) -> None:
        self._batches = [self._batch(group) for group in groups]

    def _batch(self, group: list[int]) -> tuple[list[int], Any, Any]:
        """Alike agents, their data stacked, and one compiled function for all their terms."""

        def all_terms(wanted: Wanted, *stacks: Any) -> Any:
            of_group = partial(self._terms, group[0], wanted)
            # On a CPU, a compiled loop keeps each agent's batch in cache, which vmap does not.
            if jax.default_backend() == "cpu":
                return jax.lax.map(lambda one: of_group(*one), stacks)
            return jax.vmap(of_group)(*stacks)

        leaves = [
            (self._agents[at].train.leaves, self._agents[at].validation.leaves) for at in group
        ]
        data = jax.tree.map(lambda *each: jnp.stack(each), *leaves)
        return group, data, jax.jit(all_terms, static_argnums=0)

    def _flatten(self, tree: Any) -> tuple[list[Any], Rebuild]:
        leaves, structure = jax.tree.flatten(tree)
        return [_array(leaf) for leaf in leaves], structure.unflatten

    def _to_numpy(self, leaf: Any) -> NDArray[Any]:
        return np.asarray(leaf, np.float64)

    def _bytes_of(self, leaf: Any) -> bytes:
        is_key = jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        return np.asarray(jax.random.key_data(leaf) if is_key else leaf).tobytes()

    def _floating(self, leaf: Any) -> Any:
        if jnp.iscomplexobj(leaf):
            raise InputError(f"x and y must hold real numbers, and not {leaf.dtype}")
        return (
            leaf
            if jnp.issubdtype(leaf.dtype, jnp.floating)
            else leaf.astype(jnp.result_type(float))
        )

    def _epsilon_of(self, dtype: Any) -> float:
        return float(jnp.finfo(dtype).eps)

    def _shaped(self, layout: Layout, vector: Floats) -> Any:
        leaves = zip(layout.split(vector), layout.dtypes, strict=True)
        return layout.rebuild([jnp.asarray(leaf, dtype) for leaf, dtype in leaves])

    def _evaluate(self, query: Query) -> dict[str, Sequence[Any]]:
        def stacked(each: Sequence[Any], group: list[int]) -> Any:
            return None if each[group[0]] is None else np.stack([each[at] for at in group])

        # All calls are dispatched before any is waited for.
        pending = {}
        for group, data, compiled in self._batches:
            point = [stacked(rows, group) for rows in (query.x, query.y, query.v)]
            rows = stacked(query.train, group), stacked(query.validation, group)
            # By default a GPU or a TPU multiplies with fewer digits than the tolerance counts on.
            with jax.default_matmul_precision("highest"):
                pending[tuple(group)] = compiled(query.wanted, point, data, rows)
        return by_agent({group: jax.device_get(terms) for group, terms in pending.items()})

    def _terms(self, index: int, wanted: Wanted, point: Any, data: Any, rows: Any) -> Any:
        agent, (x, y, v), terms = self._agents[index], point, {}

        def loss_of(name: str, side: int) -> Callable[[Any, Any], Any]:
            leaves, chosen = data[side], rows[side]
            if chosen is not None:
                leaves = [leaf.at[chosen].get(mode="promise_in_bounds") for leaf in leaves]
            batch = (agent.train, agent.validation)[side].rebuild(leaves)

            def loss(x: Any, y: Any) -> Any:
                point = self._shaped(agent.x, x), self._shaped(agent.y, y)
                value = self._losses[name](*point, batch)
                check_scalar(value, name, index)
                return jnp.asarray(value, y.dtype)

            return loss

        if wanted.inner:
            inner = jax.value_and_grad(loss_of("inner", 0), argnums=1)
            (terms["inner_loss"], terms["inner_gradient"]), pull = jax.vjp(inner, x, y)
            if wanted.products:
                terms["mixed_product"], terms["hessian_product"] = pull((jnp.zeros_like(v[0]), v))
        if wanted.outer_gradients:
            outer = jax.value_and_grad(loss_of("outer", 1), argnums=(0, 1))
            terms["outer_loss"], (terms["outer_gradient_x"], terms["outer_gradient_y"]) = outer(
                x, y
            )
        elif wanted.outer_loss:
            terms["outer_loss"] = loss_of("outer", 1)(x, y)
        return terms


def _array(leaf: Any) -> Any:
    """NumPy's arrays stay on the host until they are stacked, but get the type that JAX has."""
    if isinstance(leaf, jax.Array):
        return leaf
    array = np.asarray(leaf)
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype.newbyteorder("=")), copy=False)
