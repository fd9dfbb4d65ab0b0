"""Layer normalisation, in float32."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cotune_sw.kernel import Kernel
from cotune_sw.kernels.c_text import kernel_source, lines, literal, rolled_loop
from cotune_sw.operators import DType, Shape, Standalone
from cotune_sw.reference import SMALLEST_NORMAL, ULP, sum_error
from cotune_sw.standalone.float_library import SQUARE_ROOT


@dataclass(frozen=True, eq=False)
class LayerNorm(Standalone):
    """`(x - mean) / sqrt(variance + epsilon) * gain + offset` over each of `pixels` runs.

    As in ONNX, the variance is divided by the run's length.
    """

    pixels: int
    gain: np.ndarray  # float32, one for each value of a run
    offset: np.ndarray
    epsilon: float
    type = "layernorm"
    dtype = DType.FLOAT32

    @property
    def length(self) -> int:
        return len(self.gain)

    @property
    def input_shape(self) -> Shape:
        return Shape(self.pixels, 1, self.length)

    @property
    def inputs(self) -> tuple[tuple[DType, int], ...]:
        return (self.output,)

    @property
    def output(self) -> tuple[DType, int]:
        return self.dtype, self.pixels * self.length

    @property
    def rough_cycles(self) -> int:
        return self.pixels * (150 + 16 * self.length)

    @property
    def rows(self) -> int:
        return self.pixels

    def with_rows(self, rows: int) -> LayerNorm:
        return replace(self, pixels=rows)

    def compute(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        _, deviations, scale = self._statistics(inputs)
        return deviations * scale * self.gain + self.offset

    def error(self, inputs: Sequence[np.ndarray], result: np.ndarray) -> np.ndarray:
        values, deviations, scale = self._statistics(inputs)
        # The mean's error shifts every value, and adds its square to the variance.
        shift = sum_error(self.length + 4) * np.abs(values).mean(axis=1, keepdims=True) * scale
        relative = shift**2 + sum_error(self.length + 8)
        normalised = shift + relative * np.abs(deviations * scale)
        rounding = 2 * ULP * (np.abs(result) + np.abs(self.offset)) + 4 * SMALLEST_NORMAL
        return normalised * np.abs(self.gain) + rounding

    def _statistics(self, inputs: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
        values = inputs[0].reshape(self.pixels, self.length).astype(np.float64)
        deviations = values - values.mean(axis=1, keepdims=True)
        with np.errstate(divide="ignore"):
            scale = (np.square(deviations).mean(axis=1, keepdims=True) + self.epsilon) ** -0.5
        return values, deviations, scale

    @property
    def title(self) -> str:
        return f"layer normalisation, {self.pixels} runs of {self.length}"

    def each_run(
        self, total: str, squares: str, finish: str, helpers: Sequence[str] = ()
    ) -> Kernel:
        """Joins C that leaves `total`, then `squares` about `mean`, then uses `scale` too."""
        share, epsilon = (literal(it, self.dtype) for it in (1 / self.length, self.epsilon))
        body = rolled_loop(
            "pixel",
            self.pixels,
            total,
            f"float mean = total * {share};",
            squares,
            f"float scale = 1 / LOCAL(root)(squares * {share} + {epsilon});",
            finish,
            f"in += {self.length}, out += {self.length};",
        )
        setup = f"const float *gain = constants, *offset = gain + {self.length};"
        source = kernel_source(self.title, self.dtype, [setup, body], [SQUARE_ROOT, *helpers])
        return Kernel(source, self.gain.tobytes() + self.offset.tobytes())

    def kernel(self, unroll: int | None) -> Kernel:
        width = min(unroll or 1, self.length)
        whole = self.length - self.length % width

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

            rest = turn(str(whole), self.length - whole)
            return lines(rolled_loop("c", whole, turn("c", width), step=width), f"{{ {rest} }}")

        def summed(name: str, *statements: str) -> str:
            parts = [f"{name}{lane}" for lane in range(width)]
            start = f"float {', '.join(f'{it} = 0' for it in parts)};"
            return lines(start, each(*statements), f"float {name} = {' + '.join(parts)};")

        load, centre = "float x$ = in[#]; PIN_FLOAT(x$);", "x$ -= mean; PIN_FLOAT(x$);"
        return self.each_run(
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
