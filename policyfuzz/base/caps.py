"""Caps on the size of a project, set above real use. Past one, loading stops with a clear error."""

FILE_BYTES = 16 * 2**20
NESTING = 64
VALUES = 2_000_000  # in one file, with every YAML alias expanded
CHARACTERS_PER_VALUE = 16  # on average, so that aliases cannot multiply one long text
EXPRESSION_LENGTH = 100_000
EXPRESSION_DEPTH = 50
EXPRESSION_TERMS = 200_000  # with every any, all and sum written out
COMPARISONS = 1_000_000  # in all expressions together
CELLS = 200_000  # state cells and budget totals
CALLERS = 500_000  # pairs of an actor and an action that it has
INDEXES = 32  # types in one 'per'
STEPS = 20_000_000  # to load a project: see language/load_steps.py
SET_MEMBERS = 1000  # values in the type that a set is drawn from
FACTORS = 256  # values of the smaller side of a product, which is compiled as one case for each
TEMPLATE_FIELDS = 16
INTEGER = 10**30
IDS = 10**70  # how many values of an open type a sum may run over: more than any number that a project can write
REPORTED_ERRORS = 100
