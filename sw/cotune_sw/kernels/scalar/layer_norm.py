"""Layer normalisation, with several partial sums."""

from collections.abc import Sequence

from cotune_sw.c_library import SQUARE_ROOT
from cotune_sw.c_text import kernel_source, lines, literal, rolled_loop
from cotune_sw.kernel import Kernel
from cotune_sw.kernels.plan import RowPlan, register
from cotune_sw.operators import LayerNorm


def each_run(
    operator: LayerNorm, total: str, squares: str, finish: str, helpers: Sequence[str] = ()
) -> Kernel:
    """Joins C that leaves `total`, then `squares` about `mean`, then uses `scale` too."""
    share, epsilon = (literal(it, operator.dtype) for it in (1 / operator.length, operator.epsilon))
    body = rolled_loop(
        "pixel",
        operator.pixels,
        total,
        f"float mean = total * {share};",
        squares,
        f"float scale = 1 / LOCAL(root)(squares * {share} + {epsilon});",
        finish,
        f"in += {operator.length}, out += {operator.length};",
    )
    setup = f"const float *gain = constants, *offset = gain + {operator.length};"
    source = kernel_source(operator.title, operator.dtype, [setup, body], [SQUARE_ROOT, *helpers])
    return Kernel(source, operator.gain.tobytes() + operator.offset.tobytes())


class LayerNormPlan(RowPlan[LayerNorm]):
    def kernel(self) -> Kernel:
        operator = self.operator
        width = min(self.unroll or 1, operator.length)
        whole = operator.length - operator.length % width

        def each(*statements: str) -> str:
            """`$` tells the copies apart, and `#` is the value's place."""

            def turn(start: str, count: int) -> str:
                return lines(
                    *(
                        it.replace("$", str(lane)).replace("#", f"{start} + {lane}")
                        for it in statements
                        for lane in range(count)
                    )
                )

            rest = turn(str(whole), operator.length - whole)
            return lines(rolled_loop("c", whole, turn("c", width), step=width), f"{{ {rest} }}")

        def summed(name: str, *statements: str) -> str:
            parts = [f"{name}{lane}" for lane in range(width)]
            start = f"float {', '.join(f'{it} = 0' for it in parts)};"
            return lines(start, each(*statements), f"float {name} = {' + '.join(parts)};")

        load, centre = "float x$ = in[#]; PIN_FLOAT(x$);", "x$ -= mean; PIN_FLOAT(x$);"
        return each_run(
            operator,
            summed("total", load, "total$ += x$;"),
            summed("squares", load, centre, "ACCUMULATE(squares$, x$, x$);"),
            each(
                load,
                centre,
                "x$ *= scale; PIN_FLOAT(x$);",
                "x$ = x$ * gain[#] + offset[#]; PIN_FLOAT(x$);",
                "out[#] = x$;",
            ),
        )


register(LayerNorm, LayerNormPlan.specialiser())
