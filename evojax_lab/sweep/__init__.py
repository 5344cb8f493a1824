"""Running a study: what runs where, and when.

`runner.run` is the entry point. It makes a `Plan` of what the folder lacks, and a `FolderCheck` refuses a plan that
does not belong there. A `Schedule` then cuts the plan into chunks, a `Dispatcher` hands them to a `Pool` of workers,
and each worker calls `chunks.evolve`. What comes back goes to `evojax_lab.store`.

These words divide the work:
    cell: One distinct combination of settings, and so one model. A study runs each for the same replicates.
    replicate: One independent run of a cell. Its keys depend on the seed and on its number, but not on the cell.
    group: Cells whose models differ only in traced floats, so that their replicates can be rows of one array.
    shard: The share of every cell's replicates that one process takes, when several fill one folder.
    chunk: Replicates of one group, all at the same generation, which one worker evolves together.
    series: Chunks that one worker should take one after another, since they share a compilation or environments.
    batch: A chunk as the compiled programs take it: a row for each replicate, padded to a constant width.
    block: The generations that one call of the compiled loop runs, which takes about a second.
    piece: What is stored of some of one cell's replicates: their metrics so far, and the state to go on from.
    bundle: One file that holds many small pieces.

A replicate's state has two halves, which `Runnable.begin` returns. What is *fixed* stays the same in every generation,
such as a landscape that never changes. It is never stored, since the replicate's key gives it again. What is *carried*
passes from each generation to the next, such as the genomes, and a piece keeps what is needed to restore it.

How the work is divided must never change a result.
"""
