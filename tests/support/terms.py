"""Small random terms, each with its meaning in plain Python."""

import operator

from policyfuzz.system import terms as t


def leaf(rng, variables, params):
    """`variables` and `params` give the (low, high) of each, by its number."""
    constant = rng.randint(-2, 4)
    choices = [(constant, lambda state, args: constant)]
    choices += [(t.var(n, *bounds), lambda state, args, n=n: state[n]) for n, bounds in variables.items()] * 2
    choices += [(t.param(n, *bounds), lambda state, args, n=n: args[n]) for n, bounds in params.items()] * 2
    return rng.choice(choices)


def _applied(build, plain, *operands):
    terms, meanings = zip(*operands, strict=True)
    return build(*terms), lambda state, args: int(plain(*(meaning(state, args) for meaning in meanings)))


def number(rng, variables, params, depth):
    if depth == 0 or rng.random() < 0.3:
        return leaf(rng, variables, params)
    left, right = (number(rng, variables, params, depth - 1) for _ in range(2))
    if rng.random() < 0.25:
        test = condition(rng, variables, params, depth - 1)
        return _applied(t.ite, lambda test, then, otherwise: then if test else otherwise, test, left, right)
    forms = [
        (t.add, operator.add),
        (t.subtract, operator.sub),
        (t.minimum, min),
        (t.maximum, max),
        (lambda a, b: t.weighted([(-2, a), (3, b)], 1), lambda a, b: -2 * a + 3 * b + 1),
    ]
    return _applied(*rng.choice(forms), left, right)


def condition(rng, variables, params, depth):
    if depth and rng.random() < 0.5:
        forms = [
            (t.and_, lambda a, b: a and b),
            (t.or_, lambda a, b: a or b),
            (lambda a, b: t.and_(a, t.not_(b)), lambda a, b: a and not b),
            (lambda a, b: t.or_(a, t.not_(t.or_(a, b))), lambda a, b: a or not b),
        ]
        return _applied(*rng.choice(forms), *(condition(rng, variables, params, depth - 1) for _ in range(2)))
    values = rng.sample(range(-2, 6), 3)
    forms = [
        (t.at_most, operator.le),
        (t.equal, operator.eq),
        (lambda a, _: t.one_of(a, values), lambda a, _: a in values),
    ]
    return _applied(*rng.choice(forms), *(number(rng, variables, params, depth) for _ in range(2)))
