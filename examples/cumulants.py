"""Sections 7.4, 7.5 and 9.1, Exercises 22 and 23: cumulants of variables and of matrix entries."""

import sympy
from sympy import stats

import symrm as rm


def main():
    lam, k, p, gamma = sympy.symbols("lambda k p gamma", positive=True)
    print(rm.cumulant_table(stats.Poisson("t", lam), 4, kind="classical"))

    # A chi-square variable is a sum of k independent squares, and a square is a product.
    def gaussian(*block):
        return int(len(block) == 2)

    print(
        [
            k * rm.product_cumulant(["xx"] * order, gaussian, kind="classical")
            for order in range(1, 7)
        ]
    )

    # The sum over partitions has the logarithm of the generating function as its inverse.
    kappa, z = sympy.symbols("kappa1:5"), sympy.Symbol("z")
    moments = [
        sum(
            sympy.prod(kappa[len(block) - 1] for block in partition)
            for partition in rm.set_partitions(n)
        )
        for n in range(1, 5)
    ]
    series = sympy.log(1 + sum(m * z**n / sympy.factorial(n) for n, m in enumerate(moments, 1)))
    print([series.diff(z, n).subs(z, 0).expand() for n in range(1, 5)])

    # Among the entries of a product, cycles have the largest cumulants.
    G = rm.Gaussian("W", rm.n, p) * rm.Gaussian("X", p, rm.n) / sympy.sqrt(p)
    cycle = [(1, 1), (2, 1), (2, 2), (1, 2)]
    print("A 4-cycle of WX/√p:", rm.entry_cumulant(G, cycle))
    print(
        "The same after t² + 2t − 1:", rm.entry_cumulant(G.apply(lambda t: t**2 + 2 * t - 1), cycle)
    )

    # Scaled up, the cumulants of cycles are the free cumulants of the spectrum.
    W = rm.Wishart("W", gamma)
    print([rm.cyclic_cumulant(W, order) for order in range(1, 5)], rm.law(W).free_cumulants(4))


if __name__ == "__main__":
    main()
