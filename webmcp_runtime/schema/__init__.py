"""JSON Schema: validation, references, input generation and comparison.

`validator` is the entry point. A schema passes through `dialect` (the keywords of its draft) and `flatten`
(the keywords that are kept) before `engine` compiles it. A new keyword also needs a bound in `cost`.
"""
