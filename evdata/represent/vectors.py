"""Vector operations for kernels, which LLVM does not find in a plain loop.

Arrays are contiguous, and positions count elements from their start.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.extending import intrinsic

TILE = GROUP = 32
AHEAD = 32
"""How many events early to prefetch."""
_REGISTER_BITS = 512

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


@_intrinsic
def grow_tiles(_: Any, ages: Any, at: Any, across: Any, masks: Any, starts: Any, reach: Any) -> Any:
    """Add `row mask & column mask` to each tile of a block, saturating.

    In the middle tiles, a top bit in that makes the age 0 instead. `masks` holds the row and column
    masks, `starts` a position in each, and `across` is the distance between rows of tiles.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        tiles, first, stride = _data(context, builder, ages, values[0]), values[1], values[2]

        def loaded(axis: int) -> list[Any]:
            array, start = (builder.extract_value(values[n], axis) for n in (3, 4))
            data = builder.gep(_data(context, builder, masks[axis], array), [start])
            return [
                _load(builder, data, first.type(TILE * n), TILE) for n in range(len(reach[axis]))
            ]

        rows, columns = loaded(0), loaded(1)
        zero = rows[0].type(None)
        for down, row in enumerate(rows):
            for along, column in enumerate(columns):
                place = builder.add(first, first.type(TILE * along))
                step = builder.and_(row, column)
                grown = _call(builder, "uadd.sat", _load(builder, tiles, place, TILE), step)
                if _is_middle(down, len(rows)) and _is_middle(along, len(columns)):
                    grown = builder.select(builder.icmp_signed("<", step, zero), zero, grown)
                _store(builder, tiles, place, grown)
            first = builder.add(first, stride)

    return numba.void(ages, numba.int64, numba.int64, masks, starts, reach), emit


@_intrinsic
def can_compress(_: Any) -> Any:
    """Whether `compress` works here. It needs AVX-512 to beat a plain loop."""
    return numba.boolean(), lambda context, *_: cgutils.bool_t(_can_compress(context))


@_intrinsic
def compress(_: Any, kept: Any, at: Any, values: Any, keep: Any, start: Any) -> Any:
    """Copy the flagged values of the `GROUP` from `start` to `at`, and return where they end.

    Up to a `GROUP` of elements after that are overwritten.
    """

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        into, source, flags = (
            _data(context, builder, signature.args[n], given[n]) for n in (0, 2, 3)
        )
        # LLVM has good code only for a vector that fits a register.
        lanes, end = min(GROUP, _REGISTER_BITS // values.dtype.bitwidth), given[1]
        for offset in range(0, GROUP, lanes):
            first = builder.add(given[4], end.type(offset))
            piece, chosen = (_load(builder, data, first, lanes) for data in (source, flags))
            is_set = builder.icmp_unsigned("!=", chosen, chosen.type(None))
            if _can_compress(context):
                packed = _call(builder, "experimental.vector.compress", piece, is_set, piece)
                _store(builder, into, end, packed)
            count = builder.ctpop(builder.bitcast(is_set, ir.IntType(lanes)))
            end = builder.add(end, builder.zext(count, end.type))
        return end

    return numba.int64(kept, numba.int64, values, keep, numba.int64), emit


@_intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start fetching an element that will be needed soon. Any position is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = builder.gep(_data(context, builder, array, values[0]), [values[1]])
        arguments = [builder.bitcast(place, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), arguments
        )

    return numba.void(array, numba.int64), emit


def _is_middle(number: int, count: int) -> bool:
    return (count - 2) // 2 <= number <= count // 2


def _can_compress(context: Any) -> bool:
    features = context.codegen().magic_tuple()[2]
    return "+avx512vbmi2" in features and binding.llvm_version_info >= (20,)


def _data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data


def _vector_at(builder: Any, data: Any, at: Any, lanes: int) -> Any:
    return builder.bitcast(
        builder.gep(data, [at]), ir.VectorType(data.type.pointee, lanes).as_pointer()
    )


def _load(builder: Any, data: Any, at: Any, lanes: int) -> Any:
    return builder.load(_vector_at(builder, data, at, lanes), align=1)


def _store(builder: Any, data: Any, at: Any, vector: Any) -> None:
    builder.store(vector, _vector_at(builder, data, at, vector.type.count), align=1)


def _call(builder: Any, operation: str, *vectors: Any) -> Any:
    result = vectors[0].type
    kind = ir.FunctionType(result, [vector.type for vector in vectors])
    name = f"llvm.{operation}.v{result.count}{result.element}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), vectors)
