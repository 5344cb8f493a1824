"""Studies: a model, the cells in which to run it, and how long and how often.

A *cell* is one combination of settings. The cells form a grid, whose axes are the *arms*, which are named sets of
settings, and then each swept setting.

- `study` has the `Study`, `given` and `stopping` read the changes to one, and `cells` builds each cell's model.
- `files` loads a study, `bundled` holds the package's study files, and `show` writes one out.
- `record` is a study as plain data, and `stored` builds a study again from a results folder.
- `probing` and `checking` apply `usercode` to a study's cells.
"""
