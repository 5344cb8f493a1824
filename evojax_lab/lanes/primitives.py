"""What lanes understand of JAX's primitives: which ones, with which parameters, and in which dtypes.

Lanes fail closed. An equation with any other primitive, parameter or dtype is left to JAX's own batching rule, so a
release of JAX that adds or renames a parameter costs speed and changes no result.
"""

from typing import Any

import numpy as np

DTYPES: frozenset[np.dtype] = frozenset(
    np.dtype(name)
    for name in ("bool", "float32", "float64", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))
)


def _each(names: str, parameters: str = "") -> dict[str, frozenset[str]]:
    return dict.fromkeys(names.split(), frozenset(parameters.split()))


# Each table gives the parameters of a primitive that lanes read, or know to be without effect on its result.
ELEMENTWISE = (
    _each("add sub mul div rem neg abs sign max min floor ceil square sqrt rsqrt cbrt pow nextafter is_finite")
    | _each("exp exp2 expm1 log log2 log1p logistic tanh sin cos tan asin acos atan atan2 erf erfc erf_inv")
    | _each("eq ne lt le gt ge select_n and or xor not population_count clz")
    | _each("shift_left shift_right_logical shift_right_arithmetic")
    | _each("round", "rounding_method")
    | _each("integer_pow", "y")
    | _each("convert_element_type", "new_dtype weak_type")
    | _each("bitcast_convert_type", "new_dtype")
    | _each("lanes_threefry")
)
REARRANGING = (
    _each("broadcast_in_dim", "shape broadcast_dimensions")
    | _each("reshape", "new_sizes dimensions")
    | _each("squeeze rev", "dimensions")
    | _each("transpose", "permutation")
    | _each("slice", "start_indices limit_indices strides")
    | _each("concatenate", "dimension")
)
EXTREMES = _each("reduce_min reduce_max", "axes")
IDENTITIES = (
    _each("copy optimization_barrier stop_gradient random_unwrap random_clone")
    | _each("name", "name")
    | _each("random_wrap", "impl")
)
CALLS = (
    _each("jit", "jaxpr name inline keep_unused donated_invars compiler_options_kvs ctx_mesh")
    | _each("closed_call", "call_jaxpr")
    | _each("custom_jvp_call", "call_jaxpr jvp_jaxpr_fun num_consts symbolic_zeros")
    | _each("custom_vjp_call", "call_jaxpr fwd_jaxpr_thunk bwd num_consts out_trees symbolic_zeros")
    | _each("custom_vmap_call", "call rule in_tree out_tree")
    | _each("remat2 checkpoint", "jaxpr prevent_cse differentiated policy")
)
CALLS["jit"] |= {"in_shardings", "out_shardings", "in_layouts", "out_layouts"}
CONTROL_FLOW = (
    _each("cond", "branches branches_platforms")
    | _each("while", "cond_jaxpr cond_nconsts body_jaxpr body_nconsts")
    | _each("scan", "jaxpr length reverse unroll num_consts num_carry ft_in ft_out")
)
_PARAMETERS = (
    ELEMENTWISE
    | REARRANGING
    | EXTREMES
    | IDENTITIES
    | CALLS
    | CONTROL_FLOW
    | _each("iota", "dtype shape dimension")
    | _each("platform_index", "platforms")
)
# Parameters of many primitives, which lanes understand only at these values, where they have no effect.
_NEUTRAL = {"accuracy": None, "sharding": None, "out_sharding": None, "out_dtype": None, "num_streams": 1}


def effective_parameters(equation: Any) -> dict[str, Any]:
    """Return an equation's parameters, without those that are at a neutral value."""
    return {name: value for name, value in equation.params.items() if name not in _NEUTRAL or value != _NEUTRAL[name]}


def is_understood(equation: Any) -> bool:
    """Return whether the tables above name the equation's primitive and each of its parameters."""
    known = _PARAMETERS.get(equation.primitive.name)
    return known is not None and known.issuperset(effective_parameters(equation))


def called_jaxpr(equation: Any) -> Any:
    """Return the jaxpr that an equation of one of the `CALLS` runs."""
    return next(equation.params[name] for name in ("jaxpr", "call_jaxpr", "call") if name in equation.params)


def scan_arity(params: dict[str, Any]) -> tuple[int, int]:
    """Return how many inputs of a `scan` are constants of its body, and how many after those are its carry."""
    if "ft_in" in params:  # from JAX 0.11
        constants, carry, _ = params["ft_in"].unpack()
        return len(constants), len(carry)
    return params["num_consts"], params["num_carry"]


def is_threefry_key(aval: Any) -> bool:
    """Return whether this is an array of JAX's default random keys, the only kind that lanes know."""
    return str(getattr(aval, "dtype", None)) == "key<fry>"
