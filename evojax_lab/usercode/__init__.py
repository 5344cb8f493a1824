"""A user's code: naming it, checking what it returns, and telling whether it has changed.

- `naming`, `evosax_names` and `defaults` find the code, and the parameters that become its settings.
- `values`, `dtypes` and `constants` check and convert what passes to and from it, and `conformance` explains faults.
- `probes` call it on fixed inputs. The digest of a probe's traced program keys the jit cache.
- `reach` and `source` fingerprint its Python source, for when a traced program cannot prove that it is unchanged.
- `evidence` is what a results folder keeps of both, so that results of different code are never mixed unawares.
"""
