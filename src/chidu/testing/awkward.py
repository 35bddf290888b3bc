"""Model-written text of the kinds that users really type, and that careless code chokes on."""

AWKWARD_TEXTS = (
    "退货期限是几天？🙂",
    'It\'s "quoted" (and unbalanced',
    "{placeholder} 100% \\d+ [a-z] AND * OR ~",
    "two\nlines\twith <b>tags</b> & more",
)
