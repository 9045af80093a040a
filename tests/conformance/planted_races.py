"""Backends that are right on one thread. Each keeps something on `self` that belongs to one call.

None sleeps or yields to make its race likelier than it would be in a vendor's code.
"""

_SUMS = "sums = integers.sum(axis=1).reshape(-1)"
_BUFFER = "vars(self).setdefault('buffers', {{}}).setdefault({0}, np.empty({0}, np.int64))"
"""A scratch buffer for each shape, which is made on first use."""

RACES = {
    "a buffer for the sums is reused": (
        "reduce",
        "add",
        (
            _SUMS,
            f"out = {_BUFFER.format('integers.shape[::2]')}\n"
            "        integers.sum(axis=1, out=out)\n"
            "        sums = out.flatten()",
        ),
    ),
    "the input is staged within one line": (
        "reduce",
        "add",
        (_SUMS, f"sums = np.add(integers, 0, {_BUFFER.format('integers.shape')}).sum(1).ravel()"),
    ),
    **{
        f"only {name} are staged": (
            "reduce",
            "add",
            (
                _SUMS,
                f"out = {_BUFFER.format('integers.shape')} if {condition} else None\n"
                "        sums = np.add(integers, 0, out).sum(1).ravel()",
            ),
        )
        for name, condition in [("columns", "integers.shape[2] > 1"), ("rows", "len(integers) > 1")]
    },
    "the input is staged for the search": (
        "reduce",
        "find_greatest",
        (
            "index = integers.argmax",
            f"staged = {_BUFFER.format('integers.shape')}\n"
            "        staged[...] = integers\n"
            "        index = staged.argmax",
        ),
    ),
    "a block's results are kept": (
        "reduce",
        "summarise",
        (
            "return [np.array(found, dtype)]",
            "self.last = found\n        return [np.array(self.last, dtype)]",
        ),
    ),
    "a tally's flags are kept": (
        "reduce",
        "tally",
        (
            "nonzero = (block.values != 0)",
            "self.flags = block.values != 0\n        nonzero = self.flags",
        ),
    ),
    "the tables of groups are kept": (
        "reduce",
        "tally_by_key",
        ("np.add.at(total[0],", "self.total = total\n        np.add.at(self.total[0],"),
    ),
    "a fold keeps its last row": (
        "reduce",
        "fold",
        ("folded = values.reshape(-1)", "self.row = values\n        folded = self.row.reshape(-1)"),
    ),
    "a prepared call stages its array": (
        "reduce",
        "prepare",
        (
            "        def repeat(array):\n",
            "        staged = np.empty(block.values.size, block.values.dtype)\n\n"
            "        def repeat(array):\n"
            "            if array.ndim == 1:\n"
            "                staged[:] = array\n"
            "                array = staged\n",
        ),
    ),
    "the row of a tree is kept": (
        "binomial",
        "roll_back",
        ("result = values[0]", "self.row = values\n        result = self.row[0]"),
    ),
    "the row of a tree is kept in float32": (
        "binomial",
        "roll_back",
        (
            "result = values[0]",
            "self.row = values\n"
            "        result = (self.row if lattices.dtype == np.float32 else values)[0]",
        ),
    ),
    "the spots of a sweep are kept": (
        "binomial",
        "sweep",
        (
            "paid = stretches.sign * (spots",
            "self.spots = spots\n            paid = stretches.sign * (self.spots",
        ),
    ),
    "a formula's arguments are kept": (
        "binomial",
        "fuse",
        (
            "    def sweep(",
            "    def fuse(self, function, *arguments):\n"
            "        self.arguments = list(map(np.asarray, arguments))\n"
            "        return function(np, *self.arguments)\n\n"
            "    def sweep(",
        ),
    ),
    "the terms of a request are kept": (
        "binomial",
        "price_to_tolerance",
        (
            "price, error, _ = ek.price_with_error(**terms)",
            "self.terms = terms\n        price, error, _ = ek.price_with_error(**self.terms)",
        ),
    ),
    "the totals of the threads are kept": (
        "queens",
        "count",
        ("return sum(totals)", "self.totals = totals\n        return sum(self.totals)"),
    ),
    "a join adds to one accumulator": (
        "queens",
        "join",
        (
            "            joined += search(tuple(range(size)), squares)\n        return joined",
            "            found = search(tuple(range(size)), squares)\n"
            "            self.joined = getattr(self, 'joined', 0) + found\n"
            "        joined, self.joined = self.joined, 0\n"
            "        return joined",
        ),
    ),
    "colourings add to one accumulator": (
        "queens",
        "count_colourings",
        (
            "coloured += weight * ways[0] * ways[1]\n        return coloured",
            "self.coloured = getattr(self, 'coloured', 0) + weight * ways[0] * ways[1]\n"
            "        coloured, self.coloured = self.coloured, 0\n"
            "        return coloured",
        ),
    ),
}
"""Each has its workload, its method, and the edit to that workload's correct backend."""
