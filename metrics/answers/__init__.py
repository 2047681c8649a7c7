"""Finding an answer in a reply, reading it, and comparing it with another.

Find (`extract`): `replies` and `languages` make a reply plain. `statements` and `boxes` find an answer that it states,
and `sentences` and `spans` one that it does not. `refusals` knows a non-answer. `choices`, `texts`, `expressions` and
`parts` serve the tasks whose answer is not one value.

Read (`reading`): `notation` gives each sign one spelling, and `words` and `variables` take off what surrounds the
value. `singles`, `measures` and `regions` then build one of the `forms`.

Compare (`equality`): `comparing` walks two forms, down to `quantities`, which are equal or within a `tolerance`.
"""
