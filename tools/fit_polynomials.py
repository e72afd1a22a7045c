"""Prints compiler/transforms/math/Polynomials.h: near-minimax fits, by Chebyshev interpolation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath
from mpmath import asin, atan, atanh, erf, erfc, exp, expm1, pi, sin, sinh, sqrt, tan, tanh

Function = Callable[[Any], Any]


class Fit(NamedTuple):
    meaning: str
    function: Function
    interval: tuple[Any, Any]
    #: How many coefficients it has for f32 and for f64.
    lengths: tuple[int, int]


def odd_tail(name: str, function: Function, reach: Any, lengths: tuple[int, int]) -> Fit:
    def tail(square: Any) -> Any:
        return (function(sqrt(square)) / sqrt(square) - 1) / square

    meaning = f"{name}(x) = x + x^3 P(x^2), up to {float(reach):.3g}."
    return Fit(meaning, tail, (0, reach**2), lengths)


def scaled_erfc(t: Any) -> Any:
    x = 3 * (1 + t) / (1 - t)
    return (1 + 2 * x) * exp(x * x) * erfc(x) - 1


def fits() -> dict[str, Fit]:
    return {
        "Exp": Fit(
            "exp(x) = 1 + x + x^2 P(x), within ln(2) / 2 of 0.",
            lambda x: (expm1(x) - x) / x**2 if x else 0.5,
            (-0.347, 0.347),
            (6, 11),
        ),
        "Atanh": Fit(
            "atanh(x) = x + x^3 / 3 + x^5 P(x^2), up to 0.172.",
            lambda z: (atanh(sqrt(z)) / sqrt(z) - 1 - z / 3) / z**2,
            (0, 0.172**2),
            (3, 8),
        ),
        "Sin": odd_tail("sin", sin, pi / 2 + 0.2, (5, 9)),
        "Tan": odd_tail("tan", tan, pi / 4 + 0.05, (8, 16)),
        "Asin": odd_tail("asin", asin, 0.5, (6, 13)),
        "Atan": odd_tail("atan", atan, 1, (9, 21)),
        "Sinh": odd_tail("sinh", sinh, 1, (4, 7)),
        "Tanh": odd_tail("tanh", tanh, 0.625, (5, 12)),
        "Erf": Fit(
            "erf(x) = x + x P(x^2), up to 1.",
            lambda z: erf(sqrt(z)) / sqrt(z) - 1,
            (0, 1),
            (7, 13),
        ),
        "Erfc": Fit(
            "(1 + 2 x) exp(x^2) erfc(x) = 1 + P((x - 3) / (x + 3)), up to 28.",
            scaled_erfc,
            (-1, 25 / 31),
            (11, 25),
        ),
    }


def main() -> None:
    mpmath.mp.dps = 60
    print("//===- Polynomials.h - The coefficients of the mathematical functions -----===//")
    print("// Written by tools/fit_polynomials.py, and then formatted.")
    print("//===" + "-" * 70 + "===//")
    print("#pragma once\n\n#include <initializer_list>\n\nnamespace pliant::functions {\n")
    print("/// Constant term first.\nstruct Polynomial {")
    print(
        "  std::initializer_list<double> f32, f64;\n};\n\n// NOLINTBEGIN(modernize-use-std-numbers)"
    )
    for name, fit in fits().items():
        lists = [
            ", ".join(
                f"{float(coefficient):.{digits}g}"
                for coefficient in reversed(mpmath.chebyfit(fit.function, fit.interval, length))
            )
            for length, digits in zip(fit.lengths, (9, 17), strict=True)
        ]
        print(f"\n/// {fit.meaning}")
        print(f"inline constexpr Polynomial k{name}{{{{{lists[0]}}}, {{{lists[1]}}}}};")
    print("\n// NOLINTEND(modernize-use-std-numbers)\n\n} // namespace pliant::functions")


if __name__ == "__main__":
    main()
