"""`pair-halo evaluate` and `pair-halo compare`. See docs/compare.md.

Only `arguments` can be imported without the extra `[ase]`.
"""
