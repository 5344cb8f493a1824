"""The results folder: what a run writes there, and how it is read back.

    study.json    The *manifest*: the study, the names of its cells, and the evidence of a user's code.
    pieces/       The work so far. A *piece* is some replicates of one *cell*, which is one combination of settings.
                  It has their metrics up to some generation, and the state to go on from. Each cell has a folder of
                  pieces, and small finished pieces of many cells share a file, which is a *bundle*.
    results.nc    The metrics of the whole study, assembled from the pieces.
    starts/       Copies of the states that the study started from, if it has `start_from`.
    code/         Copies of a user's source files, for people to read.
    .work/        Locks, and a scratch folder for the holder of each.

The manifest, the pieces and the results each appear whole or not at all, so a killed run can always be resumed.
"""
